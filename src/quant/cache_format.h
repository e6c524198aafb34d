#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "quant/element.h"

namespace assay {

/// How a quantized cache stores values, and keys after their norm and RoPE.
///
/// Integers follow LightLLM: a group's scale is its largest magnitude over 127 or 7, rounded to
/// bfloat16, and a code is the quotient cut toward zero. A head's last group may be partial.
/// An fp8 code is the quotient rounded half to even, and saturates.
struct CacheFormat {
  static constexpr std::size_t kStatic = 0;

  Element element;    ///< int8 or int4 in groups, or fp8 with static scales.
  std::size_t group;  ///< The dimensions of a head that share a scale (any number), or kStatic.

  bool grouped() const { return group != kStatic; }
  bool operator==(const CacheFormat&) const = default;
};

/// Such as "int8/8" or "fp8, static".
std::string describe(CacheFormat format);

/// One layer's static scales, for each key-value head: value = code * scale.
struct CacheScales {
  std::vector<float> keys;
  std::vector<float> values;
};

}  // namespace assay
