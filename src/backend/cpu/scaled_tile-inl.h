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

/// Adds a segment's sums, scaled, to the totals. Those stay in memory, for want of registers.
template <bool kZeroPoints, bool kScaledInput, std::size_t kRows>
HWY_INLINE void fold(const Step (&sums)[kRows], const Segments& segments, std::size_t segment,
                     std::size_t block, TileSums& totals) {
  // Without this GCC loads all the totals before the caller's branch, and spills.
  std::atomic_signal_fence(std::memory_order_seq_cst);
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

/// Folds one segment after another.
class Totals {
 public:
  HWY_INLINE Totals(const Segments& segments, TileSums& out) : segments_(segments), out_(out) {}

  HWY_INLINE bool done() const { return segment_ == segments_.count; }

  template <std::size_t kRows>
  HWY_INLINE void add(const Step (&sums)[kRows]) {
    // Each branch uses the sums up. Were they to outlive one, GCC would spill them.
    if (segments_.zero_points != nullptr) {
      fold<true, true>(sums, segments_, segment_, block_, out_);
    } else if (segments_.inputs != nullptr) {
      fold<false, true>(sums, segments_, segment_, block_, out_);
    } else {
      fold<false, false>(sums, segments_, segment_, block_, out_);
    }
    ++segment_;
    if (++in_block_ == segments_.per_block) {
      in_block_ = 0;
      block_ += kPanelWidth;
    }
  }

 private:
  Segments segments_;  ///< A copy, which no store to `out_` can change.
  TileSums& out_;
  std::size_t segment_ = 0;
  std::size_t block_ = 0;
  std::size_t in_block_ = 0;
};

/// Up to this many rows have too few sums to hide an instruction's latency, so they work on two
/// segments at once.
inline constexpr std::size_t kFewRows = 2;

template <class Reader>
constexpr std::size_t segment_bytes(const Segments& segments) {
  return std::min(segments.groups_each, segments.groups) * (kGroupWords / Reader::kReadWords) *
         Reader::kReadBytes;
}

template <class Dot, class Reader, std::size_t kRows>
HWY_NOINLINE HWY_FLATTEN void multiply_scaled_rows(const std::byte* left, const Reader& right,
                                                   const Segments& segments, Lookahead lookahead,
                                                   TileSums& out) {
  const std::size_t groups = segments.groups;
  const std::size_t each = segments.groups_each;
  const std::size_t bytes = segment_bytes<Reader>(segments);
  Reader panel = right;
  Step sums[kRows]{};
  clear(sums);
  store_sums(sums, out);
  Totals totals(segments, out);

  if constexpr (kRows > kFewRows) {
    for (std::size_t first = 0; !totals.done(); first += each) {
      clear(sums);
      add_groups<Dot>(left, panel, first, std::min(first + each, groups), lookahead, sums);
      totals.add(sums);
    }
  } else {
    Step later_sums[kRows]{};
    for (std::size_t first = 0; !totals.done(); first += 2 * each) {
      Reader later = panel;
      later.next += bytes;
      clear(sums);
      clear(later_sums);
      for (std::size_t group = first; group < std::min(first + each, groups); ++group) {
        add_groups<Dot>(left, panel, group, group + 1, lookahead, sums);
        if (group + each >= groups) continue;
        add_groups<Dot>(left, later, group + each, group + each + 1, lookahead, later_sums);
      }
      totals.add(sums);
      if (!totals.done()) totals.add(later_sums);
      panel.next = later.next;
    }
  }
}

template <class Dot, class Reader>
HWY_INLINE void multiply_scaled_tile(std::size_t rows, const std::byte* left, const Reader& right,
                                     const Segments& segments, Lookahead lookahead, TileSums& out) {
  static constexpr auto kByRows = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{&multiply_scaled_rows<Dot, Reader, kIndex + 1>...};
  }(std::make_index_sequence<std::min(Reader::kMaxRows, kTileRows)>());
  kByRows[rows - 1](left, right, segments, lookahead, out);
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
