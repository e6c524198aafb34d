#pragma once

#include <cstddef>
#include <vector>

#include "quant/element.h"

namespace assay {

/// How a quantized cache stores keys and values.
struct CacheFormat {
  static constexpr std::size_t kStatic = 0;

  Element element;    ///< int8 or int4 in groups, or fp8 with static scales.
  std::size_t group;  ///< The dimensions of a head that share a scale, or kStatic.

  bool operator==(const CacheFormat&) const = default;
};

/// One layer's static scales, for each key-value head: value = code * scale.
struct CacheScales {
  std::vector<float> keys;
  std::vector<float> values;
};

}  // namespace assay
