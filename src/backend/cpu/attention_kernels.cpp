#include "backend/cpu/attention_kernels.h"

#include <algorithm>
#include <limits>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/attention_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kv_reader-inl.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {
namespace {

constexpr std::size_t kChunkPairs = 2 * kChunkWords;  ///< 16-bit values in a chunk.
constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

/// The weights 2^(score - maximum) of some positions add up to `total`.
struct Mass {
  float maximum = std::numeric_limits<float>::lowest();
  float total = 0;
};

/// A query's mass over some spans, and its sum of values with those weights.
struct Partial {
  float* data;

  Mass mass() const { return {data[0], data[1]}; }
  float* values() const { return data + kChunkWords; }

  void clear(std::size_t width) const {
    data[0] = Mass().maximum;
    std::fill(data + 1, values() + round_up(width, kLanes), 0);
  }

  /// Adds a later span, whose vector at dimension i is `value(i)`. If either side is empty the
  /// other keeps its bits.
  template <class Value>
  HWY_INLINE void merge(Mass next, std::size_t width, const Value& value) const {
    const Mass held = mass();
    const float maximum = std::max(held.maximum, next.maximum);
    const Floats held_weight = exp2(hn::Set(kF32, held.maximum - maximum));
    const Floats next_weight = exp2(hn::Set(kF32, next.maximum - maximum));
    data[0] = maximum;
    data[1] = held.total * hn::GetLane(held_weight) + next.total * hn::GetLane(next_weight);
    for (std::size_t i = 0; i < width; i += kLanes) {
      const Floats kept = hn::Mul(hn::Load(kF32, values() + i), held_weight);
      hn::Store(hn::MulAdd(value(i), next_weight, kept), kF32, values() + i);
    }
  }
};

/// A block's attention, one tile of queries and one span of the context at a time.
class BlockAttention {
 public:
  BlockAttention(const AttentionPass& pass, const QueryBlock& block, std::byte* staging)
      : pass_(pass),
        block_(block),
        chunks_(pass.cache.layout().chunks),
        cache_(pass, block, staging) {
    const AttentionShape& shape = pass.shape;
    const float to_base2 =
        std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(shape.head_width));
    for (std::size_t query = 0; query < block.count; ++query) {
      const auto [token, column] = block.locate(shape, query);
      prefetch(block.run.qkv[token] + column, shape.head_width * sizeof(float));
      prefetch_to_write(block.output[token] + column, shape.head_width * sizeof(float));
    }
    for (std::size_t query = 0; query < block.count; ++query) {
      const auto [token, column] = block.locate(shape, query);
      ends_[query] = block.run.position + token + 1;
      const TurnedHead head(pass, block.run.qkv[token] + column,
                            pass.norms ? &pass.norms->query : nullptr, ends_[query] - 1);
      query_scales_[query] = to_base2 * head.scale();
      HWY_ALIGN Word words[kMaxWidth / 2];
      head.round_to_words(words);
      for (std::size_t chunk = 0; chunk < chunks_; ++chunk) {
        std::memcpy(queries_ + tiled_offset(kTileRows, chunks_, query, chunk * kChunkBytes),
                    words + chunk * kChunkWords, kChunkBytes);
      }
    }
  }

  /// Merges a span into the partials of the tile of queries from `first`.
  void attend(std::size_t first, std::size_t span, float* partials) {
    const std::size_t rows = std::min(kTileRows, block_.count - first);
    const std::size_t start = span * kSpanTokens;
    const Tile tile{first, rows, start,
                    round_up(visible_from(start, first + rows - 1), kChunkPairs)};
    if (tile.positions == 0) return;

    score(tile);
    Mass masses[kTileRows];
    for (std::size_t row = 0; row < rows; ++row) masses[row].maximum = scale_scores(tile, row);
    for (std::size_t row = 0; row < rows; ++row)
      masses[row].total = weigh(tile, row, masses[row].maximum);
    sum_values(tile);
    for (std::size_t row = 0; row < rows; ++row) {
      const Partial partial{partials + (first + row) * partial_floats(pass_.shape)};
      partial.merge(masses[row], pass_.shape.head_width, [&](std::size_t i) HWY_ATTR {
        return hn::BitCast(kF32, load_words(sum_at(row, i)));
      });
    }
  }

 private:
  struct Tile {
    std::size_t first;
    std::size_t rows;
    std::size_t start;      ///< The span's first position.
    std::size_t positions;  ///< Those that any row sees, in whole chunks.
  };

  std::size_t visible_from(std::size_t start, std::size_t query) const {
    return std::min(ends_[query] - std::min(ends_[query], start), kSpanTokens);
  }

  Word* sum_at(std::size_t row, std::size_t column) {
    return sums_[column / kPanelWidth].rows[row] + column % kPanelWidth;
  }

  void score(const Tile& tile) {
    const std::byte* queries = queries_ + tiled_offset(kTileRows, chunks_, tile.first, 0);
    for (std::size_t i = 0; i < tile.positions; i += kPageTokens) {
      const PageOperand keys = cache_.keys(tile.start + i);
      const float* scales = cache_.key_scales(tile.start + i);
      const std::size_t slots = std::min<std::size_t>(kPageTokens, tile.positions - i);
      for (std::size_t slot = 0; slot < slots; slot += kPanelWidth) {
        const std::size_t offset = slot * chunks_ * kChunkBytes;
        multiply_tile<Int16Dot>(tile.rows, queries, keys.start + offset, chunks_,
                                keys.ahead_at(offset), sums_[(i + slot) / kPanelWidth]);
      }
      for (std::size_t slot = 0; slot < slots; slot += kLanes)
        store_words(load_words(scales + slot), key_scales_ + i + slot);
    }
  }

  /// Turns a row's integer scores into floats, hiding later positions. Returns their maximum.
  float scale_scores(const Tile& tile, std::size_t row) {
    const std::size_t visible = visible_from(tile.start, tile.first + row);
    const Floats scale = hn::Set(kF32, query_scales_[tile.first + row]);
    const Floats hidden = hn::Set(kF32, kMinusInfinity);
    const auto convert = [&](Word* sum, std::size_t i) HWY_ATTR {
      Floats score = hn::Mul(hn::ConvertTo(kF32, hn::BitCast(kI32, load_words(sum))),
                             hn::Mul(hn::Load(kF32, key_scales_ + i), scale));
      if (HWY_UNLIKELY(i + kLanes > visible)) {
        score = hn::IfThenElse(hn::FirstN(kF32, visible - std::min(visible, i)), score, hidden);
      }
      store_words(score, sum);
      return score;
    };
    Floats largest = hn::Set(kF32, Mass().maximum);
    for (std::size_t i = 0; i < tile.positions; i += kPanelWidth) {
      Word* sums = sum_at(row, i);
      largest = hn::Max(largest, hn::Max(convert(sums, i), convert(sums + kLanes, i + kLanes)));
    }
    return hn::ReduceMax(kF32, largest);
  }

  /// Turns a row's scores into bfloat16 weights. Returns their total.
  float weigh(const Tile& tile, std::size_t row, float maximum) {
    const auto weight = [&](const Word* score) HWY_ATTR {
      return exp2(hn::Sub(hn::BitCast(kF32, load_words(score)), hn::Set(kF32, maximum)));
    };
    Floats total = hn::Zero(kF32);
    for (std::size_t i = 0; i < tile.positions; i += kPanelWidth) {
      const Floats low = weight(sum_at(row, i));
      const Floats high = weight(sum_at(row, i) + kLanes);
      total = hn::Add(total, hn::Add(low, high));
      store_words(hn::OrderedDemote2To(kBf16, low, high),
                  weights_ + tiled_offset(kTileRows, 0, row, 2 * i));
    }
    return hn::ReduceSum(kF32, total);
  }

  void sum_values(const Tile& tile) {
    for (std::size_t panel = 0; panel < chunks_ * kChunkPairs / kPanelWidth; ++panel) {
      std::memset(sums_[panel].rows, 0, tile.rows * kPanelWidth * sizeof(Word));
    }
    for (std::size_t i = 0; i < tile.positions; i += kPageTokens) {
      const PageOperand values = cache_.values(tile.start + i);
      const std::size_t chunks =
          std::min<std::size_t>(kPageTokens, tile.positions - i) / kChunkPairs;
      for (std::size_t column = 0; column < chunks_ * kChunkPairs; column += kPanelWidth) {
        const std::size_t offset = column / kPanelWidth * kValuePanelSteps * kStepBytes;
        multiply_tile<BFloat16Dot, PlainPanel, Start::kResume>(
            tile.rows, weights_ + tiled_offset(kTileRows, 0, 0, 2 * i), values.start + offset,
            chunks, values.ahead_at(offset), sums_[column / kPanelWidth]);
      }
    }
  }

  HWY_ALIGN std::byte queries_[QueryBlock::kMaxQueries * kMaxWidth * sizeof(std::int16_t)];
  TileSums sums_[std::max(kSpanTokens, kMaxWidth) / kPanelWidth];  ///< Scores, then values.
  HWY_ALIGN std::byte weights_[kTileRows * kSpanTokens * sizeof(hwy::bfloat16_t)];
  HWY_ALIGN float key_scales_[kSpanTokens];
  float query_scales_[QueryBlock::kMaxQueries];
  std::size_t ends_[QueryBlock::kMaxQueries];  ///< Each query sees the positions before this.
  const AttentionPass& pass_;
  const QueryBlock& block_;
  std::size_t chunks_;
  CacheReader cache_;
};

}  // namespace

void attend_spans(const AttentionPass& pass, const QueryBlock& block, std::size_t first_span,
                  std::size_t end_span, float* partials, std::byte* staging) {
  BlockAttention attention(pass, block, staging);
  for (std::size_t query = 0; query < block.count; ++query) {
    Partial{partials + query * partial_floats(pass.shape)}.clear(pass.shape.head_width);
  }
  for (std::size_t span = first_span; span < end_span; ++span) {
    for (std::size_t first = 0; first < block.count; first += kTileRows) {
      attention.attend(first, span, partials);
    }
  }
}

void write_outputs(const AttentionPass& pass, const QueryBlock& block, std::size_t pieces,
                   float* partials) {
  const std::size_t stride = partial_floats(pass.shape);
  const std::size_t width = pass.shape.head_width;
  for (std::size_t query = 0; query < block.count; ++query) {
    const Partial whole{partials + query * stride};
    for (std::size_t piece = 1; piece < pieces; ++piece) {
      const Partial next{whole.data + piece * block.count * stride};
      whole.merge(next.mass(), width,
                  [&](std::size_t i) HWY_ATTR { return hn::Load(kF32, next.values() + i); });
    }
    const auto [token, column] = block.locate(pass.shape, query);
    const Floats scale =
        hn::Set(kF32, common_value_scale(pass, block.kv_head) / whole.mass().total);
    for (std::size_t i = 0; i < width; i += kLanes) {
      store_clipped(hn::Mul(hn::Load(kF32, whole.values() + i), scale),
                    block.output[token] + column, i, width);
    }
  }
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace assay::cpu {

HWY_EXPORT(attend_spans);
HWY_EXPORT(write_outputs);

void attend(const AttentionPass& pass, const QueryBlock& block, std::size_t first_span,
            std::size_t end_span, float* partials, std::byte* staging) {
  HWY_DYNAMIC_DISPATCH(attend_spans)(pass, block, first_span, end_span, partials, staging);
}

void finish_attention(const AttentionPass& pass, const QueryBlock& block, std::size_t pieces,
                      float* partials) {
  HWY_DYNAMIC_DISPATCH(write_outputs)(pass, block, pieces, partials);
}

}  // namespace assay::cpu
#endif
