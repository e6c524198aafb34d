#include "quant/rotation.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <random>

#include "base/arithmetic.h"

namespace assay {
namespace {

/// One stage of a Hadamard transform.
inline void butterflies(std::span<float> values, std::size_t stride) {
  for (std::size_t start = 0; start < values.size(); start += 2 * stride) {
    float* low = &values[start];
    float* high = low + stride;
#pragma omp simd
    for (std::size_t i = 0; i < stride; ++i) {
      const float difference = low[i] - high[i];
      low[i] += high[i];
      high[i] = difference;
    }
  }
}

void transform_within_blocks(std::span<float> values) {
#pragma GCC unroll 6  // Short strides vectorize only as constants.
  for (std::size_t stride = 1; stride < Rotation::kBlock; stride *= 2) butterflies(values, stride);
}

void transform_across_blocks(std::span<float> window) {
  for (std::size_t stride = Rotation::kBlock; stride < window.size(); stride *= 2) {
    butterflies(window, stride);
  }
}

void multiply(std::span<float> values, std::span<const float> factors) {
  std::ranges::transform(values, factors, values.begin(), std::multiplies());
}

}  // namespace

Rotation::Rotation(std::span<const float> balance)
    : weight_factors_(round_up(balance.size(), kBlock)), activation_factors_(width()) {
  // The standard fixes this generator's sequence, so the signs are the same everywhere.
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed)
  const auto signed_unit = [&](std::size_t mixed_values) {
    return (random() % 2 == 0 ? 1.0F : -1.0F) / std::sqrt(static_cast<float>(mixed_values));
  };
  for (std::size_t column = 0; column < balance.size(); ++column) {
    const float unit = signed_unit(column < window() ? window() : kBlock);
    weight_factors_[column] = unit * balance[column];
    activation_factors_[column] = unit / balance[column];
  }
  if (window() < width()) tail_factors_.resize(window());
  for (float& factor : tail_factors_) factor = signed_unit(window() / kBlock);
}

std::size_t Rotation::window() const { return std::bit_floor(width()); }

void Rotation::apply(Side side, std::span<float> values) const {
  multiply(values, factors(side));
  transform_within_blocks(values);
  transform_across_blocks(values.first(window()));
  multiply(values.last(tail_factors_.size()), tail_factors_);
  transform_across_blocks(values.last(tail_factors_.size()));
}

// Dot products are kept, so the inverse of one side's map is the transpose of the other's.
void Rotation::restore_weights(std::span<float> values) const {
  transform_across_blocks(values.last(tail_factors_.size()));
  multiply(values.last(tail_factors_.size()), tail_factors_);
  transform_across_blocks(values.first(window()));
  transform_within_blocks(values);
  multiply(values, activation_factors_);
}

}  // namespace assay
