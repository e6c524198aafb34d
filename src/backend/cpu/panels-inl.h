// Readers that widen packed weights in registers. Highway includes this once per ISA.

#if defined(ASSAY_BACKEND_CPU_PANELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ASSAY_BACKEND_CPU_PANELS_INL_H
#undef ASSAY_BACKEND_CPU_PANELS_INL_H
#else
#define ASSAY_BACKEND_CPU_PANELS_INL_H
#endif

#include <array>
#include <bit>

#include "backend/cpu/tile-inl.h"
#include "backend/cpu/widen-inl.h"
#include "quant/format.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {

/// One float16 of each output at a time.
struct Float16Panel : Panel<2, 2> {
  template <class Use>
  HWY_INLINE void read(const Use& use) {
    use(widen_float16(take()));
    use(widen_float16(take()));
  }
};

/// Words whose low and high nibbles are two consecutive words of int4, widened to the bytes that
/// an int8 panel would hold.
struct Int4Panel : Panel<2, 2> {
  template <class Use>
  HWY_INLINE void read(const Use& use) {
    read(use, [](Words nibbles, int /*half*/) HWY_ATTR { return as_bytes(nibbles); });
  }

  HWY_INLINE Step at(std::size_t word) const {
    const auto widen = [&](std::size_t half) HWY_ATTR {
      const Words both = load_words(next + word / 2 * kReadBytes + half * kVectorBytes);
      return as_bytes(hn::And(hn::ShiftRightSame(both, word % 2 * 4), hn::Set(kWords, 0x0F0F0F0F)));
    };
    return {widen(0), widen(1)};
  }

  static HWY_INLINE Words as_bytes(Words nibbles) {
    return hn::Add(nibbles, hn::Set(kWords, kStoredZeros - 0x08080808));
  }

  template <class Use, class Widen>
  HWY_INLINE void read(const Use& use, const Widen& widen) {
    const Words low = take();
    const Words high = take();
    const Words mask = hn::Set(kWords, 0x0F0F0F0F);
    use(Step{widen(hn::And(low, mask), 0), widen(hn::And(high, mask), 1)});
    use(Step{widen(hn::And(hn::ShiftRight<4>(low), mask), 0),
             widen(hn::And(hn::ShiftRight<4>(high), mask), 1)});
  }
};

/// In a vector of grids, lane i has those of outputs i and i + lanes. This takes the four `bytes`
/// of each lane that are named; an index with the top bit set picks zero.
HWY_INLINE Words pick_from_grids(Words grids, Word bytes) {
  const Words own =
      hn::Mul(hn::And(hn::Iota(kWords, 0), hn::Set(kWords, 3)), hn::Set(kWords, 0x04040404));
  return hn::TableLookupBytesOr0(grids, hn::Add(own, hn::Set(kWords, bytes)));
}

/// An Int4Panel with a vector of grids before each group.
struct GridPanel : Int4Panel {
  static constexpr std::size_t kReadBytes = (1 + kGroupWords) * kVectorBytes / (kGroupWords / 2);
  static_assert(kGroupWords * sizeof(Word) == kGridColumns);

  Words steps[2];
  Words bases[2];

  Step at(std::size_t word) const = delete;  // NOLINT(bugprone-derived-method-shadowing-*)

  HWY_INLINE void begin_group() {
    const Words grids = take();
    steps[0] = pick_from_grids(grids, 0x80008000);
    steps[1] = pick_from_grids(grids, 0x80028002);
    bases[0] = pick_from_grids(grids, 0x01010101);
    bases[1] = pick_from_grids(grids, 0x03030303);
  }

  template <class Use>
  HWY_INLINE void read(const Use& use) {
    // No byte carries into its neighbour, so 16-bit arithmetic does two at a time.
    Int4Panel::read(use, [&](Words nibbles, int half) HWY_ATTR {
      const auto product = hn::Mul(hn::BitCast(kU16, nibbles), hn::BitCast(kU16, steps[half]));
      return hn::Add(hn::BitCast(kWords, product), bases[half]);
    });
  }
};

/// Reads four columns of codes at a time, as floats for `Dot`.
template <class Dot, std::size_t kVectors>
struct CodePanel : Panel<4 / kWordColumns<Dot>, kVectors> {
  /// Two of AVX2's tiles. On AVX-512, kernels for more rows would double the build time.
  static constexpr std::size_t kMaxRows = 8;

  template <class Use>
  static HWY_INLINE void use_floats(const Use& use, Step first, Step second) {
    if constexpr (kWordColumns<Dot> == 2) {
      use(pair_bfloat16(first, second));
    } else {
      use(first);
      use(second);
    }
  }
};

/// A word of each output at a time, stored as for Int8Dot.
template <class Dot>
struct Int8Panel : CodePanel<Dot, 2> {
  template <class Use>
  HWY_INLINE void read(const Use& use) {
    const Words low = this->take();
    const Words high = this->take();
    read_halves(use, low, high);
    read_halves(use, hn::ShiftRight<16>(low), hn::ShiftRight<16>(high));
  }

  template <class Use>
  static HWY_INLINE void read_halves(const Use& use, Words low, Words high) {
    Int8Panel::use_floats(use, {widen(low, 0xFF, 0x1p23F), widen(high, 0xFF, 0x1p23F)},
                          {widen(low, 0xFF00, 0x1p15F), widen(high, 0xFF00, 0x1p15F)});
  }

  /// In the mantissa of `base`, the byte at `mask` counts ones.
  static HWY_INLINE Words widen(Words bytes, Word mask, float base) {
    const Words sum =
        hn::OrAnd(hn::Set(kWords, std::bit_cast<Word>(base)), bytes, hn::Set(kWords, mask));
    return hn::BitCast(kWords, hn::Sub(hn::BitCast(kF32, sum), hn::Set(kF32, base + 128)));
  }
};

/// Two bytes of each output at a time. They come out divided by kFloat8Factor.
template <class Dot>
struct Float8Panel : CodePanel<Dot, 2> {
  template <class Use>
  HWY_INLINE void read(const Use& use) {
    read_halves(use, this->take());
    read_halves(use, this->take());
  }

  template <class Use>
  static HWY_INLINE void read_halves(const Use& use, Words halves) {
    Float8Panel::use_floats(use, widen_float8(hn::ShiftLeft<8>(halves)), widen_float8(halves));
  }
};

/// The two bytes of each stored nibble's bfloat16.
struct NibbleTable {
  alignas(16) std::uint8_t low[16];
  alignas(16) std::uint8_t high[16];

  constexpr explicit NibbleTable(const std::array<float, 16>& values) : low(), high() {
    for (std::size_t code = 0; code < values.size(); ++code) {
      low[code] = static_cast<std::uint8_t>(std::bit_cast<Word>(values[code]) >> 16);
      high[code] = static_cast<std::uint8_t>(std::bit_cast<Word>(values[code]) >> 24);
    }
  }
};

inline constexpr NibbleTable kInt4Table({-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7});
inline constexpr NibbleTable kFloat4Table({0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3,
                                           -4, -6});

/// Two bytes of each output at a time: two columns in their low nibbles, and the next two in their
/// high ones. Four outputs of the low vector alternate with four of the high, as interleaving the
/// two bytes of each looked-up bfloat16 leaves them.
template <class Dot>
struct NibblePanel : CodePanel<Dot, 1> {
  Step table;

  NibblePanel(const std::byte* codes, const NibbleTable& values)
      : CodePanel<Dot, 1>{{codes}},
        table{hn::BitCast(kWords, hn::LoadDup128(kU8, values.low)),
              hn::BitCast(kWords, hn::LoadDup128(kU8, values.high))} {}

  template <class Use>
  HWY_INLINE void read(const Use& use) {
    const Words nibbles = this->take();
    use_pairs<Dot>(use, look_up(nibbles));
    use_pairs<Dot>(use, look_up(hn::ShiftRight<4>(nibbles)));
  }

  HWY_INLINE Step look_up(Words nibbles) const {
    const auto codes = hn::BitCast(kU8, hn::And(nibbles, hn::Set(kWords, 0x0F0F0F0F)));
    const auto low = hn::TableLookupBytes(hn::BitCast(kU8, table.low), codes);
    const auto high = hn::TableLookupBytes(hn::BitCast(kU8, table.high), codes);
    return {hn::BitCast(kWords, hn::InterleaveLower(kU8, low, high)),
            hn::BitCast(kWords, hn::InterleaveUpper(kU8, low, high))};
  }
};

/// Stores `groups` of what `Reader` gives as a PlainPanel, for several tiles to share.
template <class Reader>
HWY_FLATTEN void widen_panel(const Reader& source, std::size_t groups, std::byte* destination) {
  Reader panel = source;
  for (std::size_t group = 0; group < groups; ++group) {
    panel.begin_group();
    for (std::size_t word = 0; word < kGroupWords; word += Reader::kReadWords) {
      panel.read([&](Step step) HWY_ATTR {
        store_step(step, destination);
        destination += 2 * kVectorBytes;
      });
    }
  }
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
