#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "quant/element.h"

namespace assay {

/// The numbers that a quantized element holds. They are evenly spaced below `even_below`, and the
/// spacing doubles with each power of two from half of that on. An integer type never gets there.
struct Levels {
  static constexpr std::uint32_t kExponentBits = 0x7F800000;

  float lowest;
  float highest;
  float even_below;
  /// A power of two times this is so large that a sum with it keeps only that range's levels.
  float absorber;

  /// Half to even. Unlike std::nearbyint, this vectorizes on every processor.
  constexpr float nearest(float value) const {
    value = std::min(std::max(value, lowest), highest);
    const auto power = std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & kExponentBits);
    const float large = std::max(power, even_below / 2) * absorber;
    return (value + large) - large;
  }
};

constexpr Levels levels_of(Element element) {
  switch (element) {
    case Element::kFloat8:
      return {-448, 448, 0x1p-5F, 0x1.8p20F};
    case Element::kFloat4:
      return {-6, 6, 2, 0x1.8p22F};
    case Element::kInt4:
      return {-8, 7, 256, 0x1.8p16F};
    default:
      return {-128, 127, 256, 0x1.8p16F};
  }
}

/// The exponent field of the next power of two, from 1 to 254.
constexpr std::uint32_t exponent_above(float value) {
  return std::min(std::max((std::bit_cast<std::uint32_t>(value) + 0x7FFFFF) >> 23, 1U), 254U);
}

}  // namespace assay
