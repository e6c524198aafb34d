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
#include <utility>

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

/// Gives the nibbles of a GridPanel, each in a byte, and leaves its grids to the caller.
struct PackedNibbles : Int4Panel {
  static constexpr std::size_t kReadBytes = GridPanel::kReadBytes;
  static constexpr std::size_t kMaxRows = 2 * kTileRows;

  Step at(std::size_t word) const = delete;

  template <class Use>
  HWY_INLINE void read(const Use& use) {
    Int4Panel::read(use, [](Words nibbles, int /*half*/) HWY_ATTR { return nibbles; });
  }
};

/// Its widened copy keeps the grids.
HWY_FLATTEN inline void widen_panel(PackedNibbles panel, std::size_t groups, std::byte* copy) {
  for (std::size_t group = 0; group < groups; ++group) {
    store_words(panel.take(), copy);
    copy += kVectorBytes;
    for (std::size_t word = 0; word < kGroupWords; word += PackedNibbles::kReadWords) {
      panel.read([&](Step step)
                     HWY_ATTR { store_step(step, std::exchange(copy, copy + 2 * kVectorBytes)); });
    }
  }
}

/// `inputs` is [group][row of the tile].
template <class Reader, std::size_t kRows>
HWY_NOINLINE HWY_FLATTEN void multiply_nibble_rows(const std::byte* left, const std::byte* right,
                                                   std::span<const SegmentInput> inputs,
                                                   Lookahead lookahead, TileSums& out) {
  Reader panel{};
  panel.next = right;
  Step sums[kRows]{};
  clear(sums);
  store_sums(sums, out);
  for (std::size_t group = 0; group < inputs.size() / kTileRows; ++group) {
    const std::byte* grids = std::exchange(panel.next, panel.next + kVectorBytes);
    clear(sums);
    add_groups<NibbleDot, kGroupWords>(left, panel, group, group + 1, lookahead, sums);

    const auto pick = [&](Word bytes)
                          HWY_ATTR { return pick_from_grids(load_words(grids), bytes); };
    const Step steps{pick(0x80008000), pick(0x80028002)};
    const Step bases{pick(0x80808001), pick(0x80808003)};
    HWY_UNROLL(4)
    for (std::size_t row = 0; row < kRows; ++row) {
      const Floats input = hn::Set(kF32, inputs[group * kTileRows + row].sum);
      const Words input_sum = hn::BitCast(kWords, hn::ConvertInRangeTo(kI32, input));
      const auto add = [&](Word* total, Words nibble_sums, Words step, Words base) HWY_ATTR {
        const Words stepped = Int16Dot::add(load_words(total), nibble_sums, step);
        store_words(Int16Dot::add(stepped, input_sum, base), total);
      };
      add(out.rows[row], sums[row].low, steps.low, bases.low);
      add(out.rows[row] + kLanes, sums[row].high, steps.high, bases.high);
    }
  }
}

template <class Reader>
HWY_INLINE void multiply_nibble_tile(std::size_t rows, const std::byte* left, const Reader& right,
                                     std::span<const SegmentInput> inputs, Lookahead lookahead,
                                     TileSums& out) {
  static constexpr std::array kByRows{
      &multiply_nibble_rows<Reader, 1>, &multiply_nibble_rows<Reader, 2>,
      &multiply_nibble_rows<Reader, 3>, &multiply_nibble_rows<Reader, 4>};
  static_assert(kByRows.size() == kTileRows);
  kByRows[rows - 1](left, right.next, inputs, lookahead, out);
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
