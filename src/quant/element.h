#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace assay {

/// How one number is stored.
enum class Element {
  kFloat32,
  kFloat16,
  kBFloat16,
  kFloat8,      ///< E4M3 with no infinity: up to 448, and NaN at 0x7F and 0xFF.
  kFloat4,      ///< E2M1: a sign, and 0, 0.5, 1, 1.5, 2, 3, 4 or 6.
  kInt8,        ///< Two's complement.
  kInt4,        ///< -8 to 7.
  kPowerOfTwo,  ///< UE8M0, for scales: the exponent field of a float32.
};

std::string_view name_of(Element element);

constexpr int bits_of(Element element) {
  using enum Element;
  if (element == kFloat32) return 32;
  if (element == kFloat16 || element == kBFloat16) return 16;
  return element == kFloat4 || element == kInt4 ? 4 : 8;
}

/// Whether numbers of this type need a scale.
constexpr bool is_quantized(Element element) { return bits_of(element) <= 8; }
constexpr bool is_integer(Element element) {
  return element == Element::kInt8 || element == Element::kInt4;
}

/// What one number takes until a backend packs it: 4 bits have a byte to themselves, in which an
/// int4 is an int8 and a float4 is the low half.
inline std::size_t unpacked_bytes(Element element) { return (bits_of(element) + 7) / 8; }

/// Converts unpacked little-endian numbers, which need not be aligned, exactly.
void widen(Element element, const std::byte* source, std::span<float> destination);

/// The inverse, rounding half to even. Quantized types saturate and cannot take NaN; the others
/// overflow to infinity. A power of two rounds up.
void narrow(Element element, std::span<const float> source, std::byte* destination);

/// The nearest number that `element` holds.
float rounded(Element element, float value);

}  // namespace assay
