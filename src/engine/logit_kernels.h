#pragma once

#include <cstddef>
#include <optional>
#include <span>

namespace assay {

// Passes over a whole vocabulary. Each result depends on the values and the
// instruction set alone.

/// Sums are kept per block, so that a random draw walks the blocks and then one block's values.
inline constexpr std::size_t kSumBlock = 256;

/// The largest value, or nothing if any is infinite or NaN.
std::optional<float> finite_max(std::span<const float> values);

/// The first index from `from` on whose value is at least `floor`, or `values.size()`.
std::size_t find_at_least(std::span<const float> values, std::size_t from, float floor);

/// weight = exp((logit - max) * scale), or 0 for a logit below `floor`.
void exponentiate(std::span<const float> logits, float max, float scale, float floor,
                  std::span<float> weights);

/// Sums the weights that are at least `floor`, for each block and in all.
double sum_blocks(std::span<const float> weights, float floor, std::span<float> sums);

/// The sum of weight * (first - second - shift).
double weighted_gap(std::span<const float> weights, std::span<const float> first,
                    std::span<const float> second, float shift);

}  // namespace assay
