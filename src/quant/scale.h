#pragma once

#include <algorithm>
#include <limits>

#include "quant/format.h"
#include "quant/levels.h"

namespace assay {

inline constexpr float kLeastScale = std::numeric_limits<float>::min();

/// The outer scale that gives the block with the `largest` magnitude the highest fp8 scale.
inline float outer_scale_for(Element element, float largest) {
  const float range = levels_of(element).highest * levels_of(Element::kFloat8).highest;
  return std::max(largest / range, kLeastScale);
}

/// The stored scale that takes a block's `largest` magnitude to the code `top`: an fp8, a power of
/// two or a float32, and never zero.
inline float scale_for(const Coding& coding, float largest, float top, float outer_scale) {
  switch (coding.scale) {
    case Element::kFloat8:
      return std::max(levels_of(Element::kFloat8).nearest(largest / (top * outer_scale)), 0x1p-9F);
    case Element::kPowerOfTwo:
      return rounded(coding.scale, std::max(largest, 1e-4F) / top);  // DeepGEMM's floor.
    default:
      return std::max(largest / top, kLeastScale);
  }
}

}  // namespace assay
