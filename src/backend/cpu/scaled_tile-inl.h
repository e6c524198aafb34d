// The tile product for block-scaled formats (kernel.h). Highway includes this once per ISA.

#if defined(ASSAY_BACKEND_CPU_SCALED_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ASSAY_BACKEND_CPU_SCALED_TILE_INL_H
#undef ASSAY_BACKEND_CPU_SCALED_TILE_INL_H
#else
#define ASSAY_BACKEND_CPU_SCALED_TILE_INL_H
#endif

#include <algorithm>

#include "backend/cpu/encode.h"
#include "backend/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {

/// A panel's segments, and what turns their sums into real numbers.
struct Segments {
  std::size_t groups;  ///< In all.
  std::size_t groups_each;
  std::size_t per_block;     ///< Those that share the weights' scale.
  const float* scales;       ///< [block][output]
  const float* zero_points;  ///< Likewise, or null.
  bool scaled_input;
  const SegmentInput* inputs;  ///< [row of the tile][segment]
  std::size_t count;
};

// There are no registers for a second set of sums, so the totals stay in `out`.
template <class Dot, class Reader, std::size_t kRows>
HWY_NOINLINE HWY_FLATTEN void multiply_scaled_rows(const std::byte* left, const std::byte* right,
                                                   const Segments& segments, Lookahead lookahead,
                                                   TileSums& out) {
  RegisterTile<Dot, Reader, kRows> tile(left, right, lookahead);
  const auto update = [&](const auto& formula) HWY_ATTR {
    HWY_UNROLL(12)
    for (std::size_t row = 0; row < kRows; ++row) {
      Step& sums = tile.sums[row];
      sums.low = hn::BitCast(kWords, formula(hn::BitCast(kF32, sums.low), row, 0));
      sums.high = hn::BitCast(kWords, formula(hn::BitCast(kF32, sums.high), row, kLanes));
    }
  };
  tile.store(out);

  const Segments all = segments;  // A copy, which no store to `out` can change.
  std::size_t block = 0;
  for (std::size_t segment = 0, in_block = 0; segment < all.count; ++segment) {
    const std::size_t first = segment * all.groups_each;
    tile.add_groups(first, std::min(first + all.groups_each, all.groups));

    const auto input = [&](std::size_t row) { return all.inputs[row * all.count + segment]; };
    if (all.zero_points != nullptr) {
      update([&](Floats sum, std::size_t row, std::size_t lane) HWY_ATTR {
        return hn::NegMulAdd(hn::Load(kF32, all.zero_points + block + lane),
                             hn::Set(kF32, input(row).sum), sum);
      });
    }
    if (all.scaled_input) {
      update([&](Floats sum, std::size_t row, std::size_t /*lane*/)
                 HWY_ATTR { return hn::Mul(sum, hn::Set(kF32, input(row).scale)); });
    }
    const Floats scales[]{hn::Load(kF32, all.scales + block),
                          hn::Load(kF32, all.scales + block + kLanes)};
    update([&](Floats sum, std::size_t row, std::size_t lane) HWY_ATTR {
      Word* total = out.rows[row] + lane;
      store_words(hn::MulAdd(sum, scales[lane / kLanes], hn::BitCast(kF32, load_words(total))),
                  total);
      return hn::Zero(kF32);
    });
    if (++in_block == all.per_block) {
      in_block = 0;
      block += kPanelWidth;
    }
  }
}

template <class Dot, class Reader>
HWY_INLINE void multiply_scaled_tile(std::size_t rows, const std::byte* left,
                                     const std::byte* right, const Segments& segments,
                                     Lookahead lookahead, TileSums& out) {
  static constexpr auto kByRows = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{&multiply_scaled_rows<Dot, Reader, kIndex + 1>...};
  }(std::make_index_sequence<kTileRows>());
  kByRows[rows - 1](left, right, segments, lookahead, out);
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
