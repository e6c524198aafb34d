// The tile product for block-scaled formats (kernel.h). Highway includes this once per ISA.

#if defined(ASSAY_BACKEND_CPU_SCALED_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ASSAY_BACKEND_CPU_SCALED_TILE_INL_H
#undef ASSAY_BACKEND_CPU_SCALED_TILE_INL_H
#else
#define ASSAY_BACKEND_CPU_SCALED_TILE_INL_H
#endif

#include <algorithm>
#include <atomic>

#include "backend/cpu/encode.h"
#include "backend/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {

/// A panel's segments, and what turns their sums into real numbers.
struct Segments {
  std::size_t count;
  std::size_t groups;  ///< In all.
  std::size_t groups_each;
  std::size_t per_block;       ///< Those that share the weights' scale.
  const float* scales;         ///< [block][output]
  const float* zero_points;    ///< Likewise, or null.
  const SegmentInput* inputs;  ///< [segment][row of the tile], or null.
};

/// Adds a segment's sums, scaled, to the totals. There are no registers for those, too.
template <bool kZeroPoints, bool kScaledInput, std::size_t kRows>
HWY_INLINE void fold(const Step (&sums)[kRows], const Segments& segments, std::size_t segment,
                     std::size_t block, TileSums& totals) {
  std::atomic_signal_fence(
      std::memory_order_seq_cst);  // Or GCC loads all totals early, and spills.
  const auto per_output = [&](const float* values) HWY_ATTR {
    return Step{load_words(values + block), load_words(values + block + kLanes)};
  };
  const Step scales = per_output(segments.scales);
  const Step zero_points = kZeroPoints ? per_output(segments.zero_points) : scales;
  HWY_UNROLL(12)
  for (std::size_t row = 0; row < kRows; ++row) {
    const auto add = [&](Words Step::* half, Word* total) HWY_ATTR {
      const std::size_t input = segment * kTileRows + row;
      Floats sum = hn::BitCast(kF32, sums[row].*half);
      if (kZeroPoints) {
        sum = hn::NegMulAdd(hn::BitCast(kF32, zero_points.*half),
                            hn::Set(kF32, segments.inputs[input].sum), sum);
      }
      if (kScaledInput) sum = hn::Mul(sum, hn::Set(kF32, segments.inputs[input].scale));
      store_words(Float32Dot::add(load_words(total), hn::BitCast(kWords, sum), scales.*half),
                  total);
    };
    add(&Step::low, totals.rows[row]);
    add(&Step::high, totals.rows[row] + kLanes);
  }
}

template <class Dot, class Reader, std::size_t kRows>
HWY_NOINLINE HWY_FLATTEN void multiply_scaled_rows(const std::byte* left, const Reader& right,
                                                   const Segments& all, Lookahead lookahead,
                                                   TileSums& out) {
  const Segments segments = all;  // A copy, which no store to `out` can change.
  Reader panel = right;
  Step sums[kRows]{};
  clear(sums);
  store_sums(sums, out);
  std::size_t block = 0;
  for (std::size_t segment = 0, in_block = 0; segment < segments.count; ++segment) {
    const std::size_t first = segment * segments.groups_each;
    clear(sums);
    add_groups<Dot>(left, panel, first, std::min(first + segments.groups_each, segments.groups),
                    lookahead, sums);
    // Each branch uses the sums up. Were they to outlive one, GCC would spill them.
    if (segments.zero_points != nullptr) {
      fold<true, true>(sums, segments, segment, block, out);
    } else if (segments.inputs != nullptr) {
      fold<false, true>(sums, segments, segment, block, out);
    } else {
      fold<false, false>(sums, segments, segment, block, out);
    }
    if (++in_block == segments.per_block) {
      in_block = 0;
      block += kPanelWidth;
    }
  }
}

template <class Dot, class Reader>
HWY_INLINE void multiply_scaled_tile(std::size_t rows, const std::byte* left, const Reader& right,
                                     const Segments& segments, Lookahead lookahead, TileSums& out) {
  static constexpr auto kByRows = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{&multiply_scaled_rows<Dot, Reader, kIndex + 1>...};
  }(std::make_index_sequence<Reader::kMaxRows>());
  kByRows[rows - 1](left, right, segments, lookahead, out);
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
