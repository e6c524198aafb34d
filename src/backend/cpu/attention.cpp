#include "backend/cpu/attention.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backend/cpu/attention_kernels.h"
#include "backend/cpu/kv_store.h"

namespace assay::cpu {
namespace {

/// With fewer blocks than this for each worker, they share out the blocks' spans instead.
constexpr std::size_t kBlocksPerWorker = 3;
/// That keeps a result for every query and span, which only a few queries can afford.
constexpr std::size_t kMaxSplitFloats = 4 << 20;

class CpuAttention final : public Attention {
 public:
  CpuAttention(AttentionSpec spec, WorkerPool& pool)
      : spec_(std::move(spec)),
        pool_(pool),
        cache_(spec_.shape, spec_.cache),
        staging_(pool.size() * staging_bytes(cache_.layout())) {}

  void apply(std::size_t layer, const Batch& batch, Rows qkv, Queries queries,
             Rows output) override {
    runs_.clear();
    blocks_.clear();
    std::size_t input_row = 0;
    std::size_t output_row = 0;
    for (const Segment& segment : batch.segments) {
      const std::size_t tokens = segment.tokens;
      const std::size_t queried = queries == Queries::kAll ? tokens : segment.outputs;
      const TokenRun run{segment.pages, static_cast<std::size_t>(segment.position),
                         qkv.slice(input_row, tokens)};
      extend_rope(run.position + tokens);
      add_runs(run);
      add_blocks(run.slice(tokens - queried, queried), output.slice(output_row, queried));
      input_row += tokens;
      output_row += queried;
    }

    const bool is_static = spec_.cache.format && !spec_.cache.format->grouped();
    const AttentionPass pass{spec_.shape,
                             cache_,
                             layer,
                             spec_.head_norms.empty() ? nullptr : &spec_.head_norms[layer],
                             is_static ? &spec_.cache_scales[layer] : nullptr,
                             rope_.data()};
    pool_.for_each(runs_.size(), [&](std::size_t run, int /*worker*/) {
      store_keys_and_values(pass, runs_[run]);
    });
    if (worth_splitting()) {
      attend_by_span(pass);
    } else {
      attend_by_block(pass);
    }
  }

  void copy_page(PageId from, PageId to) override { cache_.copy_page(from, to); }

 private:
  struct Piece {
    std::size_t block;
    std::size_t span;
  };

  /// The angle is rounded to float32, as transformers rounds it.
  void extend_rope(std::size_t positions) {
    const std::vector<float>& frequencies = spec_.rope_frequencies;
    for (std::size_t position = rope_.size() / spec_.shape.head_width; position < positions;
         ++position) {
      const auto steps = static_cast<float>(position);
      for (const float frequency : frequencies) rope_.push_back(std::cos(steps * frequency));
      for (const float frequency : frequencies) rope_.push_back(std::sin(steps * frequency));
    }
  }

  /// Cuts where a cache line of keys ends.
  void add_runs(const TokenRun& run) {
    for (std::size_t first = 0, count = 0; first < run.qkv.count; first += count) {
      count = std::min(kChunkWords - (run.position + first) % kChunkWords, run.qkv.count - first);
      runs_.push_back(run.slice(first, count));
    }
  }

  void add_blocks(const TokenRun& run, Rows output) {
    const std::size_t queries = run.qkv.count * spec_.shape.queries_per_kv_head();
    const std::size_t size = QueryBlock::max_queries(cache_.layout());
    for (std::size_t head = 0; head < spec_.shape.kv_heads; ++head) {
      for (std::size_t first = 0; first < queries; first += size) {
        blocks_.push_back({run, head, first, std::min(size, queries - first), output});
      }
    }
  }

  std::size_t spans_of(const QueryBlock& block) const {
    return divide_up(block.end(spec_.shape), kSpanTokens);
  }

  std::byte* staging_of(int worker) {
    return staging_.data() + worker * staging_bytes(cache_.layout());
  }

  bool worth_splitting() const {
    if (blocks_.size() >= kBlocksPerWorker * pool_.size()) return false;
    std::size_t spans = 0;
    std::size_t partials = 0;
    for (const QueryBlock& block : blocks_) {
      spans += spans_of(block);
      partials += spans_of(block) * block.count;
    }
    return spans > blocks_.size() && partials * partial_floats(spec_.shape) <= kMaxSplitFloats;
  }

  void attend_by_block(const AttentionPass& pass) {
    const std::size_t floats = QueryBlock::kMaxQueries * partial_floats(spec_.shape);
    float* partials = scratch(partials_, pool_.size() * floats);
    pool_.for_each(blocks_.size(), [&](std::size_t index, int worker) {
      const QueryBlock& block = blocks_[index];
      attend(pass, block, 0, spans_of(block), partials + worker * floats, staging_of(worker));
      finish_attention(pass, block, 1, partials + worker * floats);
    });
  }

  void attend_by_span(const AttentionPass& pass) {
    const std::size_t stride = partial_floats(spec_.shape);
    pieces_.clear();
    starts_.assign(1, 0);
    for (std::size_t block = 0; block < blocks_.size(); ++block) {
      const std::size_t spans = spans_of(blocks_[block]);
      for (std::size_t span = 0; span < spans; ++span) pieces_.push_back({block, span});
      starts_.push_back(starts_.back() + spans * blocks_[block].count * stride);
    }
    float* partials = scratch(partials_, starts_.back());
    pool_.for_each(pieces_.size(), [&](std::size_t index, int worker) {
      const auto [block, span] = pieces_[index];
      attend(pass, blocks_[block], span, span + 1,
             partials + starts_[block] + span * blocks_[block].count * stride, staging_of(worker));
    });
    pool_.for_each(blocks_.size(), [&](std::size_t block, int /*worker*/) {
      finish_attention(pass, blocks_[block], spans_of(blocks_[block]), partials + starts_[block]);
    });
  }

  AttentionSpec spec_;
  WorkerPool& pool_;
  KvCache cache_;
  AlignedVector<std::byte> staging_;
  std::vector<float> rope_;

  // Kept between calls for their memory alone.
  std::vector<TokenRun> runs_;
  std::vector<QueryBlock> blocks_;
  std::vector<Piece> pieces_;
  std::vector<std::size_t> starts_;  ///< Of each block's partials.
  AlignedVector<float> partials_;
};

}  // namespace

std::unique_ptr<Attention> make_attention(AttentionSpec spec, WorkerPool& pool) {
  return std::make_unique<CpuAttention>(std::move(spec), pool);
}

}  // namespace assay::cpu
