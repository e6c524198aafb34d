#pragma once

#include <random>
#include <vector>

namespace assay {

/// Made-up weights or activations, for checks and benchmarks.
inline std::vector<float> normal_values(std::size_t count, unsigned seed, float deviation = 1,
                                        float mean = 0) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(mean, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

}  // namespace assay
