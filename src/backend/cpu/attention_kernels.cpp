#include "backend/cpu/attention_kernels.h"

#include <algorithm>
#include <bit>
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
constexpr std::size_t kWeightBytes = sizeof(Word) / kWordColumns<BFloat16Dot>;
constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

/// For a whole number up to 0. Zero, never subnormal, below -126.
HWY_INLINE float power_of_two(float exponent) {
  return std::bit_cast<float>(static_cast<int>(std::max(0.0F, exponent + 127)) << 23);
}

/// The weights 2^(score - exponent) of some positions add up to `total`. The exponent is the
/// highest score rounded up, so that moving to another one is exact.
struct Mass {
  float exponent = std::numeric_limits<float>::lowest();
  float total = 0;
};

/// A query's mass over some spans, and its sum of values with those weights.
struct Partial {
  float* data;

  Mass mass() const { return {data[0], data[1]}; }
  float* values() const { return data + kChunkWords; }

  void clear(std::size_t width) const {
    data[0] = Mass().exponent;
    std::fill(data + 1, values() + round_up(width, kLanes), 0);
  }

  /// Adds a later span, whose vector at dimension i is `value(i)`. If either side is empty the
  /// other keeps its bits.
  template <class Value>
  HWY_INLINE void merge(Mass next, std::size_t width, const Value& value) const {
    const Mass held = mass();
    const float exponent = std::max(held.exponent, next.exponent);
    const float held_weight = power_of_two(held.exponent - exponent);
    const float next_weight = power_of_two(next.exponent - exponent);
    data[0] = exponent;
    data[1] = held.total * held_weight + next.total * next_weight;
    for (std::size_t i = 0; i < width; i += kLanes) {
      const Floats kept = hn::Mul(hn::Load(kF32, values() + i), hn::Set(kF32, held_weight));
      hn::Store(hn::MulAdd(value(i), hn::Set(kF32, next_weight), kept), kF32, values() + i);
    }
  }
};

/// A task's attention, one tile of queries and one span of the context at a time.
class BlockAttention {
 public:
  BlockAttention(const AttentionPass& pass, const AttentionTask& task)
      : pass_(pass), task_(task), chunks_(pass.cache.layout().chunks) {
    const std::size_t width = pass.shape.head_width;
    const std::size_t offset = pass.query_offset(task.kv_head);
    const float to_base2 = std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(width));
    for (const Query& query : task.queries) {
      prefetch(query.input + offset, width * sizeof(float));
      prefetch_to_write(query.output + offset, width * sizeof(float));
    }
    for (std::size_t row = 0; row < task.queries.size(); ++row) {
      const Query& query = task.queries[row];
      const TurnedHead head(pass, query.input + offset, pass.norms ? &pass.norms->query : nullptr,
                            query.position);
      query_scales_[row] = to_base2 * head.scale();
      HWY_ALIGN Word words[kMaxWidth / 2];
      head.round_to_words(words);
      for (std::size_t chunk = 0; chunk < chunks_; ++chunk) {
        std::memcpy(queries_ + tiled_offset(kTileRows, chunks_, row, chunk * kChunkBytes),
                    words + chunk * kChunkWords, kChunkBytes);
      }
    }
  }

  /// Merges a stretch into the partials of its queries.
  void attend(const Stretch& stretch, CacheReader cache, float* partials) {
    const std::size_t start = stretch.span * kSpanTokens;
    for (std::size_t first = stretch.first, end = 0; first < stretch.end; first = end) {
      end = std::min(round_up(first + 1, kTileRows), stretch.end);
      cache.begin_tile(end == stretch.end);
      attend({first, end - first, start, round_up(visible_from(start, end - 1), kChunkPairs)},
             cache, partials);
    }
  }

 private:
  struct Tile {
    std::size_t first;
    std::size_t rows;
    std::size_t start;      ///< The span's first position.
    std::size_t positions;  ///< Those that any row sees, in whole chunks.
  };

  void attend(const Tile& tile, CacheReader& cache, float* partials) {
    score(tile, cache);
    // Each step is a loop of its own, so that the rows' long reductions overlap.
    Floats lanes[kTileRows];
    Mass masses[kTileRows];
    for (std::size_t row = 0; row < tile.rows; ++row) lanes[row] = scale_scores(tile, row);
    for (std::size_t row = 0; row < tile.rows; ++row) {
      const Floats highest = hn::Mul(lanes[row], hn::Set(kF32, query_scales_[tile.first + row]));
      masses[row].exponent = hn::ReduceMax(kF32, hn::Ceil(highest));
    }
    for (std::size_t row = 0; row < tile.rows; ++row) {
      lanes[row] = weigh(tile, row, masses[row].exponent);
    }
    for (std::size_t row = 0; row < tile.rows; ++row) {
      masses[row].total = hn::ReduceSum(kF32, lanes[row]);
    }
    sum_values(tile, cache);
    for (std::size_t row = 0; row < tile.rows; ++row) {
      const Partial partial{partials + (tile.first + row) * partial_floats(pass_.shape)};
      partial.merge(masses[row], pass_.shape.head_width, [&](std::size_t i) HWY_ATTR {
        return hn::BitCast(kF32, load_words(sum_at(row, i)));
      });
    }
  }

  std::size_t visible_from(std::size_t start, std::size_t query) const {
    return std::min(task_.queries[query].position + 1 - start, kSpanTokens);
  }

  Word* sum_at(std::size_t row, std::size_t column) {
    return sums_[column / kPanelWidth].rows[row] + column % kPanelWidth;
  }

  void score(const Tile& tile, CacheReader& cache) {
    const std::byte* queries = queries_ + tiled_offset(kTileRows, chunks_, tile.first, 0);
    for (std::size_t i = 0; i < tile.positions; i += kPageTokens) {
      const PageOperand keys = cache.keys(i / kPageTokens);
      const float* scales = cache.key_scales(i / kPageTokens);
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

  /// Multiplies a row's integer scores by the keys' scales, and hides later positions. Returns the
  /// highest in each lane.
  HWY_INLINE Floats scale_scores(const Tile& tile, std::size_t row) {
    const std::size_t visible = visible_from(tile.start, tile.first + row);
    const auto scaled = [&](const Word* sums, std::size_t i) HWY_ATTR {
      return hn::Mul(hn::ConvertTo(kF32, hn::BitCast(kI32, load_words(sums))),
                     hn::Load(kF32, key_scales_ + i));
    };
    Floats highest = hn::Set(kF32, kMinusInfinity);
    std::size_t i = 0;
    for (TileSums* panel = sums_; i + kPanelWidth <= visible; i += kPanelWidth, ++panel) {
      Word* sums = panel->rows[row];
      const Floats low = scaled(sums, i);
      const Floats high = scaled(sums + kLanes, i + kLanes);
      store_words(low, sums);
      store_words(high, sums + kLanes);
      highest = hn::Max(highest, hn::Max(low, high));
    }
    for (; i < tile.positions; i += kLanes) {
      const Floats score = hn::IfThenElse(hn::FirstN(kF32, visible - std::min(visible, i)),
                                          scaled(sum_at(row, i), i), hn::Set(kF32, kMinusInfinity));
      store_words(score, sum_at(row, i));
      highest = hn::Max(highest, score);
    }
    return highest;
  }

  /// Turns a row's scores into weights for BFloat16Dot. Returns their total in each lane, as
  /// rounded, so that a lone weight cancels exactly.
  HWY_INLINE Floats weigh(const Tile& tile, std::size_t row, float exponent) {
    const Floats scale = hn::Set(kF32, query_scales_[tile.first + row]);
    const auto weight = [&](const Word* scores) HWY_ATTR {
      const Floats score = hn::Mul(hn::BitCast(kF32, load_words(scores)), scale);
      return exp2<kCoarseExp2>(hn::Sub(score, hn::Set(kF32, exponent)));
    };
    Words total = hn::Zero(kWords);
    const auto keep = [&](auto weights, std::size_t vector, Word ones) HWY_ATTR {
      store_words(weights, weights_ + tiled_offset(kTileRows, 0, row, vector * kVectorBytes));
      total = BFloat16Dot::add(total, hn::Set(kWords, ones), hn::BitCast(kWords, weights));
    };
    for (std::size_t panel = 0; panel < tile.positions / kPanelWidth; ++panel) {
      const Floats low = weight(sums_[panel].rows[row]);
      const Floats high = weight(sums_[panel].rows[row] + kLanes);
      if constexpr (kWordColumns<BFloat16Dot> == 2) {
        keep(hn::OrderedDemote2To(kBf16, low, high), panel, 0x3F803F80);
      } else {
        const Words kept = hn::Set(kWords, 0xFFFFFF00);  // Then a product with a value is exact.
        keep(hn::And(hn::BitCast(kWords, low), kept), 2 * panel, 0x3F800000);
        keep(hn::And(hn::BitCast(kWords, high), kept), 2 * panel + 1, 0x3F800000);
      }
    }
    return hn::BitCast(kF32, total);
  }

  void sum_values(const Tile& tile, CacheReader& cache) {
    for (std::size_t i = 0; i < tile.positions; i += kPageTokens) {
      const PageOperand values = cache.values(i / kPageTokens);
      const std::size_t chunks =
          std::min<std::size_t>(kPageTokens, tile.positions - i) * kWeightBytes / kChunkBytes;
      const auto multiply = i == 0 ? multiply_tile<BFloat16Dot, BFloat16Panel>
                                   : multiply_tile<BFloat16Dot, BFloat16Panel, Start::kResume>;
      for (std::size_t panel = 0; panel < chunks_ * kChunkPairs / kPanelWidth; ++panel) {
        const std::size_t offset = panel * kValuePanelSteps * kStepBytes;
        multiply(tile.rows, weights_ + tiled_offset(kTileRows, 0, 0, i * kWeightBytes),
                 values.start + offset, chunks, values.ahead_at(offset), sums_[panel]);
      }
    }
  }

  HWY_ALIGN std::byte queries_[QueryBlock::kMaxQueries * kMaxWidth * sizeof(std::int16_t)];
  TileSums sums_[std::max(kSpanTokens, kMaxWidth) / kPanelWidth];  ///< Scores, then values.
  HWY_ALIGN std::byte weights_[kTileRows * kSpanTokens * kWeightBytes];
  HWY_ALIGN float key_scales_[kSpanTokens];
  float query_scales_[QueryBlock::kMaxQueries];
  const AttentionPass& pass_;
  const AttentionTask& task_;
  std::size_t chunks_;
};

}  // namespace

void attend_spans(const AttentionPass& pass, const AttentionTask& task, float* partials,
                  std::byte* staging) {
  BlockAttention attention(pass, task);
  for (std::size_t query = 0; query < task.queries.size(); ++query) {
    Partial{partials + query * partial_floats(pass.shape)}.clear(pass.shape.head_width);
  }
  for (const Stretch& stretch : task.stretches) {
    const Reading next =
        &stretch == &task.stretches.back() ? task.next : Reading{&stretch + 1, task.kv_head};
    attention.attend(stretch, {pass, {&stretch, task.kv_head}, next, staging}, partials);
  }
}

void write_outputs(const AttentionPass& pass, std::span<const Query> queries, std::size_t kv_head,
                   std::size_t pieces, float* partials) {
  const std::size_t stride = partial_floats(pass.shape);
  const std::size_t width = pass.shape.head_width;
  for (std::size_t query = 0; query < queries.size(); ++query) {
    const Partial whole{partials + query * stride};
    for (std::size_t piece = 1; piece < pieces; ++piece) {
      const Partial next{whole.data + piece * queries.size() * stride};
      whole.merge(next.mass(), width,
                  [&](std::size_t i) HWY_ATTR { return hn::Load(kF32, next.values() + i); });
    }
    float* output = queries[query].output + pass.query_offset(kv_head);
    const Floats scale = hn::Set(kF32, common_value_scale(pass, kv_head));
    const Floats total = hn::Set(kF32, whole.mass().total);
    for (std::size_t i = 0; i < width; i += kLanes) {
      const Floats mean = hn::Div(hn::Load(kF32, whole.values() + i), total);
      store_clipped(hn::Mul(mean, scale), output, i, width);
    }
  }
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace assay::cpu {

HWY_EXPORT(attend_spans);
HWY_EXPORT(write_outputs);

void attend(const AttentionPass& pass, const AttentionTask& task, float* partials,
            std::byte* staging) {
  HWY_DYNAMIC_DISPATCH(attend_spans)(pass, task, partials, staging);
}

void finish_attention(const AttentionPass& pass, std::span<const Query> queries,
                      std::size_t kv_head, std::size_t pieces, float* partials) {
  HWY_DYNAMIC_DISPATCH(write_outputs)(pass, queries, kv_head, pieces, partials);
}

}  // namespace assay::cpu
#endif
