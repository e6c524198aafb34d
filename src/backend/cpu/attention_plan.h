#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backend/cpu/attention_pass.h"

namespace assay::cpu {

/// The context is cut at multiples of this absolute position. Each span gets a softmax of its own
/// and the spans are merged in order, so neither chunking nor threads can change a result.
inline constexpr std::size_t kSpanTokens = 256;
inline constexpr std::size_t kSpanPages = kSpanTokens / kPageTokens;

/// One query head of one token, among those of the first key-value head.
struct Query {
  const float* input;
  float* output;
  std::size_t position;
  const PageId* pages;
};

/// Consecutive queries of a block that find one span in the same pages, and so share each read of
/// them. None sees less of the span than the one before it.
struct Stretch {
  std::size_t first;
  std::size_t end;
  std::size_t span;
  std::span<const PageId> pages;  ///< Those that the last query sees.
};

/// Queries that one worker takes through the cache: of one sequence, or of a few that begin alike.
struct QueryBlock {
  static constexpr std::size_t kMaxQueries = 96;

  std::span<const Query> queries;
  std::span<const Stretch> stretches;  ///< Span by span.

  std::size_t spans() const { return stretches.back().span + 1; }
};

/// Divides a batch's queries into blocks. Every key-value head follows the same plan.
class AttentionPlan {
 public:
  /// Tokens that attend, with a row of output for each.
  struct Run {
    TokenRun tokens;
    Rows output;
  };

  AttentionPlan(const AttentionShape& shape, const HeadLayout& layout);

  /// Reorders `runs`. The blocks are valid until the next call, and their stretches adjoin.
  std::span<const QueryBlock> divide(std::span<Run> runs);

 private:
  struct Ends {
    std::size_t queries;
    std::size_t stretches;
  };

  void add_queries(const Run& run);
  void end_block(std::size_t end);
  std::size_t block_start() const { return ends_.back().queries; }

  AttentionShape shape_;
  std::size_t max_queries_;
  std::vector<Query> queries_;
  std::vector<Stretch> stretches_;
  std::vector<Ends> ends_;  ///< Of each block, after a pair of zeros.
  std::vector<QueryBlock> blocks_;
};

}  // namespace assay::cpu
