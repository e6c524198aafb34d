#pragma once

#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "engine/logit_kernels.h"

namespace assay {

/// One thread's working memory for a row of logits.
struct LogitScratch {
  explicit LogitScratch(int vocabulary)
      : weights(vocabulary), block_sums(divide_up(vocabulary, kSumBlock)) {}

  std::vector<float> weights;
  std::vector<float> block_sums;
};

/// The model's own distribution over the next token.
class LogSoftmax {
 public:
  /// Leaves exp(logit - max) in `scratch.weights`.
  LogSoftmax(std::span<const float> logits, float max, LogitScratch& scratch) : max_(max) {
    exponentiate(logits, max, 1, -std::numeric_limits<float>::infinity(), scratch.weights);
    log_sum_ = std::log(sum_blocks(scratch.weights, 0, scratch.block_sums));
  }

  float operator()(float logit) const { return static_cast<float>(logit - max_ - log_sum_); }

  /// Of those weights.
  double log_sum() const { return log_sum_; }

 private:
  double max_;
  double log_sum_;
};

}  // namespace assay
