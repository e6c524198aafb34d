#pragma once

#include <cstddef>

#include "backend/cpu/attention_pass.h"

namespace assay::cpu {

/// The context is cut at multiples of this absolute position. Each span gets a softmax of its own
/// and the spans are merged in order, so neither chunking nor threads can change a result.
inline constexpr std::size_t kSpanTokens = 256;

/// Queries that read the same keys and values, and so share each read of them. The run's queries
/// for `kv_head` are numbered token by token; these are `count` of them from `first`.
struct QueryBlock {
  static constexpr std::size_t kMaxQueries = 96;
  /// Small blocks share out better, but each must widen a quantized cache for itself.
  static std::size_t max_queries(const HeadLayout& layout) {
    return layout.format ? kMaxQueries : kMaxQueries / 2;
  }

  TokenRun run;
  std::size_t kv_head;
  std::size_t first;
  std::size_t count;
  Rows output;  ///< A row for each token of the run.

  struct Place {
    std::size_t token;
    std::size_t column;  ///< In a row of `run.qkv` and of `output`.
  };
  Place locate(const AttentionShape& shape, std::size_t query) const {
    const std::size_t group = shape.queries_per_kv_head();
    return {(first + query) / group,
            (kv_head * group + (first + query) % group) * shape.head_width};
  }
  /// The last query sees the positions before this.
  std::size_t end(const AttentionShape& shape) const {
    return run.position + locate(shape, count - 1).token + 1;
  }
};

/// The floats that hold one query's attention over some spans, before its normalisation.
inline std::size_t partial_floats(const AttentionShape& shape) {
  return (2 * HeadLayout::chunks_for(shape.head_width) + 1) * kChunkWords;
}

/// What attend() needs to widen a span of the cache.
inline std::size_t staging_bytes(const HeadLayout& layout) {
  return layout.format ? kSpanTokens / kPageTokens * 2 * layout.operand_bytes() : 0;
}

/// Writes each query's partial result over spans [first_span, end_span).
void attend(const AttentionPass& pass, const QueryBlock& block, std::size_t first_span,
            std::size_t end_span, float* partials, std::byte* staging);

/// Merges the results of `pieces` calls of attend(), stored one after another, into the output.
/// Each call but the first must have covered one span.
void finish_attention(const AttentionPass& pass, const QueryBlock& block, std::size_t pieces,
                      float* partials);

}  // namespace assay::cpu
