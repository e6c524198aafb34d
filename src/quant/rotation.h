#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace assay {

/// A change of basis that leaves every dot product of a weight row and an activation as it was, and
/// spreads any outlier over at least half of the vector. The steps, for any width:
///   1. multiply by one factor per column, and pad with zeros to whole blocks;
///   2. a Hadamard transform within each block;
///   3. one across the blocks of the first `window()` values, a power of two;
///   4. unless that was all: multiply the last `window()` values by `tail_factors()`, and
///      transform across their blocks too.
/// The factors hold random signs, the transforms' normalisation and the balance.
class Rotation {
 public:
  static constexpr std::size_t kBlock = 64;
  enum class Side { kWeights, kActivations };

  /// Column c of the weights is multiplied by balance[c], and of the activations divided by it.
  explicit Rotation(std::span<const float> balance);

  std::size_t width() const { return weight_factors_.size(); }
  std::size_t window() const;
  std::span<const float> factors(Side side) const {
    return side == Side::kWeights ? weight_factors_ : activation_factors_;
  }
  std::span<const float> tail_factors() const { return tail_factors_; }

  /// Rotates width() values in place.
  void apply(Side side, std::span<float> values) const;

  /// Undoes apply() for a row of weights.
  void restore_weights(std::span<float> values) const;

 private:
  std::vector<float> weight_factors_;
  std::vector<float> activation_factors_;
  std::vector<float> tail_factors_;
};

}  // namespace assay
