#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "base/normal_values.h"
#include "quant/matrix.h"

namespace assay::testing {

/// Little-endian floats, cut short rather than rounded.
inline std::string stored_as(Element element, std::span<const float> values) {
  std::string bytes;
  for (const float value : values) {
    auto bits = std::bit_cast<std::uint32_t>(value);
    if (element == Element::kBFloat16) bits >>= 16;
    if (element == Element::kFloat16) {
      bits =
          (bits >> 16 & 0x8000) | std::bit_cast<std::uint32_t>(std::abs(value) * 0x1p-112F) >> 13;
    }
    bytes.append(reinterpret_cast<const char*>(&bits), bits_of(element) / 8);
  }
  return bytes;
}

/// A FloatMatrix with its own bytes.
class OwnedMatrix {
 public:
  OwnedMatrix(std::span<const float> values, std::size_t columns,
              Element element = Element::kFloat32)
      : bytes_(stored_as(element, values)),
        element_(element),
        rows_(values.size() / columns),
        columns_(columns) {}

  FloatMatrix view() const {
    return {"test", element_, rows_, columns_, std::as_bytes(std::span(bytes_))};
  }

 private:
  std::string bytes_;
  Element element_;
  std::size_t rows_;
  std::size_t columns_;
};

inline double dot(std::span<const float> first, std::span<const float> second) {
  double sum = 0;
  for (std::size_t i = 0; i < first.size(); ++i) sum += double{first[i]} * second[i];
  return sum;
}

}  // namespace assay::testing
