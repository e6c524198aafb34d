// The tile product for int4 on grids, for AVX2 without VNNI. Highway includes this once per ISA.
//
// There, adding up products of bytes costs more than making them. Products with a nibble are small
// enough for a whole group to add up in 16 bits, and the group's grid is applied once:
//     sum(input * (base + step * nibble)) = step * sum(input * nibble) + base * sum(input)

#if defined(ASSAY_BACKEND_CPU_NIBBLE_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ASSAY_BACKEND_CPU_NIBBLE_TILE_INL_H
#undef ASSAY_BACKEND_CPU_NIBBLE_TILE_INL_H
#else
#define ASSAY_BACKEND_CPU_NIBBLE_TILE_INL_H
#endif

#include <limits>
#include <span>

#include "backend/cpu/encode.h"
#include "backend/cpu/panels-inl.h"

#if HWY_TARGET == HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {

/// Keeps two sums in each word.
struct NibbleDot : Int8Dot {
  static_assert(kGroupWords * 2 * 15 * 127 <= std::numeric_limits<std::int16_t>::max());

  static HWY_INLINE Words add(Words sums, Words left, Words right) {
    const auto pairs =
        hn::SatWidenMulPairwiseAdd(kI16, hn::BitCast(kU8, right), hn::BitCast(kI8, left));
    return hn::BitCast(kWords, hn::Add(hn::BitCast(kI16, sums), pairs));
  }
};

/// Gives the nibbles as they are stored.
struct BareGridPanel : GridPanel {
  static constexpr std::size_t kMaxRows = std::numeric_limits<std::size_t>::max();

  template <class Use>
  HWY_INLINE void read(const Use& use) {
    Int4Panel::read(use, [](Words nibbles, int /*half*/) HWY_ATTR { return nibbles; });
  }

  /// As an int16 beside a zero.
  HWY_INLINE Words signed_base(int half) const {
    const Words base = hn::And(bases[half], hn::Set(kWords, 0xFF));
    return hn::And(hn::Sub(base, hn::Set(kWords, 128)), hn::Set(kWords, 0xFFFF));
  }
};

/// `inputs` is [group][row of the tile].
template <std::size_t kRows>
HWY_NOINLINE HWY_FLATTEN void multiply_nibble_rows(const std::byte* left, const std::byte* right,
                                                   std::span<const SegmentInput> inputs,
                                                   Lookahead lookahead, TileSums& out) {
  BareGridPanel panel{};
  panel.next = right;
  Step sums[kRows]{};
  clear(sums);
  store_sums(sums, out);
  for (std::size_t group = 0; group < inputs.size() / kTileRows; ++group) {
    clear(sums);
    add_groups<NibbleDot>(left, panel, group, group + 1, lookahead, sums);
    HWY_UNROLL(4)
    for (std::size_t row = 0; row < kRows; ++row) {
      const Floats input = hn::Set(kF32, inputs[group * kTileRows + row].sum);
      const Words input_sum = hn::BitCast(kWords, hn::ConvertInRangeTo(kI32, input));
      const auto add = [&](Words nibble_sums, int half) HWY_ATTR {
        Word* total = out.rows[row] + half * kLanes;
        const Words stepped = Int16Dot::add(load_words(total), nibble_sums, panel.steps[half]);
        store_words(Int16Dot::add(stepped, input_sum, panel.signed_base(half)), total);
      };
      add(sums[row].low, 0);
      add(sums[row].high, 1);
    }
  }
}

HWY_INLINE void multiply_nibble_tile(std::size_t rows, const std::byte* left,
                                     const std::byte* right, std::span<const SegmentInput> inputs,
                                     Lookahead lookahead, TileSums& out) {
  static constexpr std::array kByRows{&multiply_nibble_rows<1>, &multiply_nibble_rows<2>,
                                      &multiply_nibble_rows<3>, &multiply_nibble_rows<4>};
  static_assert(kByRows.size() == kTileRows);
  kByRows[rows - 1](left, right, inputs, lookahead, out);
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
