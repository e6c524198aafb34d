#pragma once

#include <cstddef>
#include <span>

#include "backend/cpu/attention_plan.h"

namespace assay::cpu {

/// A stretch of one key-value head.
struct Reading {
  const Stretch* stretch;
  std::size_t kv_head;
};

/// Some or all of a block's stretches, for one key-value head.
struct AttentionTask {
  std::span<const Query> queries;
  std::span<const Stretch> stretches;
  std::size_t kv_head;
  Reading next;  ///< What the worker is likely to read afterwards.
};

/// The floats that hold one query's attention over some spans, before its normalisation.
inline std::size_t partial_floats(const AttentionShape& shape) {
  return (2 * HeadLayout::chunks_for(shape.head_width) + 1) * kChunkWords;
}

/// What attend() needs to widen a span of the cache.
inline std::size_t staging_bytes(const HeadLayout& layout) {
  return layout.format ? kSpanPages * 2 * layout.operand_bytes() : 0;
}

/// Writes each query's partial result over the task's stretches.
void attend(const AttentionPass& pass, const AttentionTask& task, float* partials,
            std::byte* staging);

/// Merges the results of `pieces` calls of attend(), stored one after another, into the output.
/// Each call but the first must have covered one span.
void finish_attention(const AttentionPass& pass, std::span<const Query> queries,
                      std::size_t kv_head, std::size_t pieces, float* partials);

}  // namespace assay::cpu
