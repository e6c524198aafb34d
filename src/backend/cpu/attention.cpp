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
        plan_(spec_.shape, cache_.layout()),
        staging_(pool.size() * staging_bytes(cache_.layout())) {}

  void apply(std::size_t layer, const Batch& batch, Rows qkv, Queries queries,
             Rows output) override {
    runs_.clear();
    attending_.clear();
    std::size_t input_row = 0;
    std::size_t output_row = 0;
    for (const Segment& segment : batch.segments) {
      const std::size_t tokens = segment.tokens;
      const std::size_t queried = queries == Queries::kAll ? tokens : segment.outputs;
      const TokenRun run{segment.pages, static_cast<std::size_t>(segment.position),
                         qkv.slice(input_row, tokens)};
      extend_rope(run.position + tokens);
      add_runs(run);
      if (queried > 0) {
        attending_.push_back(
            {run.slice(tokens - queried, queried), output.slice(output_row, queried)});
      }
      input_row += tokens;
      output_row += queried;
    }
    blocks_ = plan_.divide(attending_);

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
  /// One span of a block.
  struct Piece {
    const QueryBlock* block;
    std::span<const Stretch> stretches;
    std::size_t partials;  ///< Where they start, among those of a head.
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

  std::byte* staging_of(int worker) {
    return staging_.data() + worker * staging_bytes(cache_.layout());
  }

  bool worth_splitting() const {
    const std::size_t heads = spec_.shape.kv_heads;
    if (heads * blocks_.size() >= kBlocksPerWorker * pool_.size()) return false;
    std::size_t spans = 0;
    std::size_t partials = 0;
    for (const QueryBlock& block : blocks_) {
      spans += block.spans();
      partials += heads * block.spans() * block.queries.size();
    }
    return spans > blocks_.size() && partials * partial_floats(spec_.shape) <= kMaxSplitFloats;
  }

  /// Tasks go head by head, so pages that blocks share are still in the core's cache.
  AttentionTask task_for(const QueryBlock& block, std::span<const Stretch> stretches,
                         std::size_t head) const {
    const bool ends_head = &stretches.back() == &blocks_.back().stretches.back();
    const Reading next = ends_head ? Reading{blocks_.front().stretches.data(),
                                             std::min(head + 1, spec_.shape.kv_heads - 1)}
                                   : Reading{&stretches.back() + 1, head};
    return {block.queries, stretches, head, next};
  }

  void attend_by_block(const AttentionPass& pass) {
    const std::size_t floats = QueryBlock::kMaxQueries * partial_floats(spec_.shape);
    float* partials = scratch(partials_, pool_.size() * floats);
    pool_.for_each(spec_.shape.kv_heads * blocks_.size(), [&](std::size_t index, int worker) {
      const std::size_t head = index / blocks_.size();
      const QueryBlock& block = blocks_[index % blocks_.size()];
      float* own = partials + worker * floats;
      attend(pass, task_for(block, block.stretches, head), own, staging_of(worker));
      finish_attention(pass, block.queries, head, 1, own);
    });
  }

  void attend_by_span(const AttentionPass& pass) {
    const std::size_t heads = spec_.shape.kv_heads;
    std::size_t floats = 0;  // Of a head.
    pieces_.clear();
    starts_.clear();
    for (const QueryBlock& block : blocks_) {
      starts_.push_back(floats);
      for (std::size_t span = 0; span < block.spans(); ++span) {
        pieces_.push_back(
            {&block, std::ranges::equal_range(block.stretches, span, {}, &Stretch::span), floats});
        floats += block.queries.size() * partial_floats(spec_.shape);
      }
    }
    float* partials = scratch(partials_, heads * floats);
    pool_.for_each(heads * pieces_.size(), [&](std::size_t index, int worker) {
      const std::size_t head = index / pieces_.size();
      const Piece& piece = pieces_[index % pieces_.size()];
      attend(pass, task_for(*piece.block, piece.stretches, head),
             partials + head * floats + piece.partials, staging_of(worker));
    });
    pool_.for_each(heads * blocks_.size(), [&](std::size_t index, int /*worker*/) {
      const std::size_t head = index / blocks_.size();
      const std::size_t block = index % blocks_.size();
      finish_attention(pass, blocks_[block].queries, head, blocks_[block].spans(),
                       partials + head * floats + starts_[block]);
    });
  }

  AttentionSpec spec_;
  WorkerPool& pool_;
  KvCache cache_;
  AttentionPlan plan_;
  AlignedVector<std::byte> staging_;
  std::vector<float> rope_;

  // Kept between calls for their memory alone.
  std::vector<TokenRun> runs_;
  std::vector<AttentionPlan::Run> attending_;
  std::span<const QueryBlock> blocks_;
  std::vector<Piece> pieces_;
  std::vector<std::size_t> starts_;  ///< Of each block's partials.
  AlignedVector<float> partials_;
};

}  // namespace

std::unique_ptr<Attention> make_attention(AttentionSpec spec, WorkerPool& pool) {
  return std::make_unique<CpuAttention>(std::move(spec), pool);
}

}  // namespace assay::cpu
