#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace assay {

/// How one number is stored.
enum class Element { kFloat32, kFloat16, kBFloat16, kInt8, kInt4 };

std::string_view name_of(Element element);
int bits_of(Element element);

/// Converts little-endian floating-point numbers, which need not be aligned, exactly.
void widen(Element element, const std::byte* source, std::span<float> destination);

}  // namespace assay
