#pragma once

// The CUDA kernels call these too, so they are constexpr.

#include <algorithm>
#include <bit>
#include <limits>

#include "quant/format.h"
#include "quant/levels.h"

namespace assay {

inline constexpr float kLeastScale = std::numeric_limits<float>::min();

constexpr float never_zero(float scale) { return scale < kLeastScale ? kLeastScale : scale; }

/// For activations: value = (code - zero_point) * scale.
struct InputScale {
  float scale = 1;
  int zero_point = 0;

  bool operator==(const InputScale&) const = default;
};

/// The outer scale that gives the block with the `largest` magnitude the highest fp8 scale.
constexpr float outer_scale_for(Element element, float largest) {
  const float range = levels_of(element).highest * levels_of(Element::kFloat8).highest;
  return never_zero(largest / range);
}

/// The stored scale that takes a block's `largest` magnitude to the code `top`: an fp8, a power of
/// two or a float32, and never zero.
constexpr float scale_for(const Coding& coding, float largest, float top, float outer_scale) {
  switch (coding.scale) {
    case Element::kFloat8:
      return std::max(levels_of(Element::kFloat8).nearest(largest / (top * outer_scale)), 0x1p-9F);
    case Element::kPowerOfTwo:  // With DeepGEMM's floor.
      return std::bit_cast<float>(exponent_above(std::max(largest, 1e-4F) / top) << 23);
    default:
      return never_zero(largest / top);
  }
}

/// The scale of a whole token, or the outer scale of its groups. Its values and zero lie between
/// `low` and `high`, which are opposites unless the coding has zero points.
constexpr InputScale scale_for_token(const Coding& coding, float low, float high) {
  const Levels levels = levels_of(coding.element);
  if (coding.has_outer_scale()) return {outer_scale_for(coding.element, high)};
  if (coding.grouped()) return {1};
  if (!coding.zero_points) return {scale_for(coding, high, levels.highest, 1)};
  const float scale = never_zero((high - low) / (levels.highest - levels.lowest));
  return {scale, static_cast<int>(levels.nearest(levels.lowest - low / scale))};
}

/// The codes of activations, less the zero point. A symmetric int8 stops at -127, where every
/// processor's product is exact.
constexpr Levels input_levels(const Coding& coding, int zero_point) {
  Levels levels = levels_of(coding.element);
  if (coding.element == Element::kInt8 && !coding.zero_points) levels.lowest = -127;
  levels.lowest -= static_cast<float>(zero_point);
  levels.highest -= static_cast<float>(zero_point);
  return levels;
}

}  // namespace assay
