#pragma once

#include <cstddef>
#include <span>

#include "backend/cpu/kv_cache.h"

namespace assay::cpu {

/// One layer's attention over one batch.
struct AttentionPass {
  const AttentionShape& shape;
  const KvCache& cache;
  std::size_t layer;
  const HeadNorms* norms;     ///< May be null.
  const CacheScales* scales;  ///< Null unless the cache's format is static.
  const float* rope;          ///< For each position, head_width / 2 cosines and as many sines.

  /// From a Query's pointers to those of the same query of this key-value head.
  std::size_t query_offset(std::size_t head) const {
    return head * shape.queries_per_kv_head() * shape.head_width;
  }
  float static_key_scale(std::size_t head) const { return scales ? scales->keys[head] : 1; }
  float static_value_scale(std::size_t head) const { return scales ? scales->values[head] : 1; }
};

/// Consecutive tokens of one sequence.
struct TokenRun {
  std::span<const PageId> pages;
  std::size_t position;  ///< Of the first.
  Rows qkv;

  TokenRun slice(std::size_t first, std::size_t count) const {
    return {pages, position + first, qkv.slice(first, count)};
  }
};

}  // namespace assay::cpu
