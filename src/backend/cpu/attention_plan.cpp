#include "backend/cpu/attention_plan.h"

#include <algorithm>

namespace assay::cpu {
namespace {

/// Sequences join in blocks of up to one tile: more would gain little and share out worse.
constexpr std::size_t kMaxJoinedQueries = 12;

bool shares_span(const Query& one, const Query& other, std::size_t span) {
  if (one.pages == other.pages) return true;
  const std::size_t first = span * kSpanPages;
  return std::min(one.position, other.position) >= (span + 1) * kSpanTokens &&
         std::equal(one.pages + first, one.pages + first + kSpanPages, other.pages + first);
}

}  // namespace

// Small blocks share out better, but each must widen a quantized cache for itself.
AttentionPlan::AttentionPlan(const AttentionShape& shape, const HeadLayout& layout)
    : shape_(shape), max_queries_(QueryBlock::kMaxQueries / (layout.format ? 1 : 2)) {}

std::span<const QueryBlock> AttentionPlan::divide(std::span<Run> runs) {
  queries_.clear();
  stretches_.clear();
  ends_.assign(1, {});
  std::ranges::sort(runs, {}, [](const Run& run) { return run.tokens.pages.front(); });
  for (const Run& run : runs) {
    const std::size_t first = queries_.size();
    add_queries(run);
    if (first > block_start() && (queries_.size() - block_start() > kMaxJoinedQueries ||
                                  !shares_span(queries_[first - 1], queries_[first], 0))) {
      end_block(first);
    }
    while (queries_.size() - block_start() >= max_queries_) end_block(block_start() + max_queries_);
  }
  if (queries_.size() > block_start()) end_block(queries_.size());

  blocks_.clear();
  for (auto end = ends_.begin() + 1; end != ends_.end(); ++end) {
    blocks_.push_back(
        {{queries_.data() + end[-1].queries, queries_.data() + end->queries},
         {stretches_.data() + end[-1].stretches, stretches_.data() + end->stretches}});
  }
  return blocks_;
}

void AttentionPlan::add_queries(const Run& run) {
  for (std::size_t token = 0; token < run.output.count; ++token) {
    for (std::size_t head = 0; head < shape_.queries_per_kv_head(); ++head) {
      const std::size_t column = head * shape_.head_width;
      queries_.push_back({run.tokens.qkv[token] + column, run.output[token] + column,
                          run.tokens.position + token, run.tokens.pages.data()});
    }
  }
}

void AttentionPlan::end_block(std::size_t end) {
  const auto queries = std::span(queries_).subspan(block_start(), end - block_start());
  const std::size_t last_position = std::ranges::max(queries, {}, &Query::position).position;
  for (std::size_t span = 0; span <= last_position / kSpanTokens; ++span) {
    const std::size_t start = span * kSpanTokens;
    for (std::size_t last = 0; last < queries.size(); ++last) {
      const std::size_t first = last;
      if (queries[first].position < start) continue;
      while (last + 1 < queries.size() && shares_span(queries[last], queries[last + 1], span)) {
        ++last;
      }
      const std::size_t pages = (queries[last].position - start) / kPageTokens + 1;
      stretches_.push_back(
          {first,
           last + 1,
           span,
           {queries[last].pages + span * kSpanPages, std::min(pages, kSpanPages)}});
    }
  }
  ends_.push_back({end, stretches_.size()});
}

}  // namespace assay::cpu
