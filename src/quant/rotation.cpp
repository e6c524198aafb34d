#include "quant/rotation.h"

#include <array>
#include <bit>
#include <cmath>
#include <random>

#include "base/arithmetic.h"
#include "quant/vectorized.h"

namespace assay {
namespace {

/// One stage of a Hadamard transform.
void butterflies(std::span<float> values, std::size_t stride) {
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

/// The stage of stride 1, with sums and differences set apart. That makes neighbours of the next
/// stage's pairs, and after a block's last stage every value is back in its place.
void shuffled_butterflies(const float* from, float* to) {
  constexpr std::size_t kPairs = Rotation::kBlock / 2;
#pragma omp simd
  for (std::size_t i = 0; i < kPairs; ++i) {
    to[i] = from[2 * i] + from[2 * i + 1];
    to[kPairs + i] = from[2 * i] - from[2 * i + 1];
  }
}

/// Strides shorter than a vector would not fill one.
ASSAY_VECTORIZED void transform_within_blocks(std::span<float> values) {
  static_assert(Rotation::kBlock == 1 << 6);
  for (std::size_t start = 0; start < values.size(); start += Rotation::kBlock) {
    std::array<float, Rotation::kBlock> between;
    for (int stage = 0; stage < 6; stage += 2) {
      shuffled_butterflies(&values[start], between.data());
      shuffled_butterflies(between.data(), &values[start]);
    }
  }
}

ASSAY_VECTORIZED void transform_across_blocks(std::span<float> window) {
  for (std::size_t stride = Rotation::kBlock; stride < window.size(); stride *= 2) {
    butterflies(window, stride);
  }
}

ASSAY_VECTORIZED void multiply(std::span<float> values, std::span<const float> factors) {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] *= factors[i];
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
