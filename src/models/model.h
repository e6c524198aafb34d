#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "backend/batch.h"

namespace assay {

/// A loaded language model with its key-value cache. A token's logits depend on the tokens before
/// it and on nothing else in the batch. One thread calls it at a time.
class Model {
 public:
  struct Limits {
    int vocabulary = 0;
    int context = 0;      ///< The most tokens in a sequence.
    int cache_pages = 0;  ///< Page ids run from 0. A page takes memory once it is written.

    /// The most tokens in a sequence that the cache can hold too.
    int context_length() const {
      return static_cast<int>(
          std::min<std::int64_t>(context, std::int64_t{cache_pages} * kPageTokens));
    }
  };

  virtual ~Model() = default;

  virtual Limits limits() const = 0;

  /// Writes the batch's keys and values to the cache and computes its outputs.
  virtual void forward(const Batch& batch) = 0;

  /// `count` rows of `vocabulary` logits for the last batch's outputs from `first` on, counted
  /// across its segments. They are the caller's to change until the next call.
  virtual std::span<float> logits(int first, int count) = 0;

  /// For the same rows, the token with the highest logit, or -1 if any logit is not finite. Empty
  /// where that would be no quicker than logits().
  virtual std::span<const Token> likeliest(int /*first*/, int /*count*/) { return {}; }

  virtual void copy_page(PageId from, PageId to) = 0;
};

}  // namespace assay
