// The register-tiled product that layout.h describes. Highway includes this once per ISA.

#if defined(ASSAY_BACKEND_CPU_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ASSAY_BACKEND_CPU_TILE_INL_H
#undef ASSAY_BACKEND_CPU_TILE_INL_H
#else
#define ASSAY_BACKEND_CPU_TILE_INL_H
#endif

#include <array>
#include <cstring>
#include <utility>

#include "backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {

// A Dot adds, in each lane, the dot product of two words to a sum. All three are passed as bits.

/// The right side is stored plus 128. What that adds to a sum is the result for a right side of
/// kStoredZeros, which the caller takes away.
struct Int8Dot {
  static HWY_INLINE Words add(Words sum, Words left, Words right) {
#if HWY_TARGET == HWY_AVX2
    // Pairs are summed in 16 bits, which fits only magnitudes, so the signs move to the left side.
    const auto values = hn::BitCast(kI8, hn::Xor(right, hn::Set(kWords, kStoredZeros)));
    const auto pairs = hn::SatWidenMulPairwiseAdd(
        kI16, hn::BitCast(kU8, hn::Abs(values)),
        hn::IfNegativeThenNegOrUndefIfZero(values, hn::BitCast(kI8, left)));
    return hn::Add(sum,
                   hn::BitCast(kWords, hn::WidenMulPairwiseAdd(kI32, pairs, hn::Set(kI16, 1))));
#else
    return hn::BitCast(
        kWords, hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kU8, right), hn::BitCast(kI8, left),
                                           hn::BitCast(kI32, sum)));
#endif
  }
};

struct Int16Dot {
  static HWY_INLINE Words add(Words sum, Words left, Words right) {
    const auto first = hn::BitCast(kI16, left);
    const auto second = hn::BitCast(kI16, right);
#if HWY_TARGET <= HWY_AVX3_DL  // One instruction, which does not reorder.
    Ints unused = hn::Zero(kI32);
    return hn::BitCast(
        kWords, hn::ReorderWidenMulAccumulate(kI32, first, second, hn::BitCast(kI32, sum), unused));
#else
    return hn::Add(sum, hn::BitCast(kWords, hn::WidenMulPairwiseAdd(kI32, first, second)));
#endif
  }
};

struct Float32Dot {
  static HWY_INLINE Words add(Words sum, Words left, Words right) {
    return hn::BitCast(kWords, hn::MulAdd(hn::BitCast(kF32, left), hn::BitCast(kF32, right),
                                          hn::BitCast(kF32, sum)));
  }
};

struct BFloat16Dot {
  static HWY_INLINE Words add(Words sum, Words left, Words right) {
#if HWY_NATIVE_DOT_BF16
    Floats unused = hn::Zero(kF32);
    return hn::BitCast(kWords, hn::ReorderWidenMulAccumulate(kF32, hn::BitCast(kBf16, left),
                                                             hn::BitCast(kBf16, right),
                                                             hn::BitCast(kF32, sum), unused));
#else
    const Words high = hn::Set(kWords, 0xFFFF0000);
    sum = Float32Dot::add(sum, hn::ShiftLeft<16>(left), hn::ShiftLeft<16>(right));
    return Float32Dot::add(sum, hn::And(left, high), hn::And(right, high));
#endif
  }
};

/// A panel is read in groups of this many words, two words at a time.
inline constexpr std::size_t kGroupWords = 8;

/// One word of each of a panel's outputs.
struct Step {
  Words low;
  Words high;
};

/// Reads a panel that is stored as the instructions take it.
struct PlainPanel {
  static constexpr std::size_t kGroupBytes = kGroupWords * 2 * kVectorBytes;

  const std::byte* next;

  HWY_INLINE void begin_group() {}
  HWY_INLINE Step even() { return odd(); }
  HWY_INLINE Step odd() {
    next += 2 * kVectorBytes;
    return {load_words(next - 2 * kVectorBytes), load_words(next - kVectorBytes)};
  }
};

template <class Panel>
inline constexpr std::size_t kPairBytes = Panel::kGroupBytes / (kGroupWords / 2);

/// Memory to fetch while a tile computes, `stride` bytes further for each pair of words.
struct Lookahead {
  const std::byte* start = nullptr;
  std::size_t stride = kPairBytes<PlainPanel>;
};

/// A tile's sums, as bits.
struct TileSums {
  HWY_ALIGN Word rows[kTileRows][kPanelWidth];
};

enum class Start { kZero, kResume };

// Its arguments fit in registers: one passed in memory made each call wait for earlier stores,
// which cost 8% of prefill.
template <class Dot, class Panel, Start kStart, std::size_t kRows>
HWY_NOINLINE void multiply_rows(const std::byte* left, const std::byte* right, std::size_t chunks,
                                Lookahead lookahead, TileSums& out) {
  Panel panel{right};
  Step sums[kRows]{};  // On Arm, the implicit constructor is compiled for the wrong ISA.
  HWY_UNROLL(12)
  for (std::size_t row = 0; row < kRows; ++row) {
    sums[row] = kStart == Start::kResume
                    ? Step{load_words(out.rows[row]), load_words(out.rows[row] + kLanes)}
                    : Step{hn::Zero(kWords), hn::Zero(kWords)};
  }

  const auto accumulate = [&](const std::byte* words, Step step) HWY_ATTR {
    HWY_UNROLL(12)
    for (std::size_t row = 0; row < kRows; ++row) {
      Word word = 0;
      std::memcpy(&word, words + row * kChunkBytes, sizeof word);
      sums[row].low = Dot::add(sums[row].low, hn::Set(kWords, word), step.low);
      sums[row].high = Dot::add(sums[row].high, hn::Set(kWords, word), step.high);
    }
  };
  for (std::size_t group = 0; group < chunks * kChunkWords / kGroupWords; ++group) {
    const std::byte* words =
        left + tiled_offset(kTileRows, 0, 0, group * kGroupWords * sizeof(Word));
    panel.begin_group();
    HWY_UNROLL(1)
    for (std::size_t pair = 0; pair < kGroupWords / 2; ++pair, words += 2 * sizeof(Word)) {
      prefetch(lookahead.start, kPairBytes<Panel>);
      lookahead.start += lookahead.stride;
      accumulate(words, panel.even());
      accumulate(words + sizeof(Word), panel.odd());
    }
  }

  HWY_UNROLL(12)
  for (std::size_t row = 0; row < kRows; ++row) {
    store_words(sums[row].low, out.rows[row]);
    store_words(sums[row].high, out.rows[row] + kLanes);
  }
}

/// Multiplies the first `rows` rows of a tile of the left operand by one panel.
template <class Dot, class Panel = PlainPanel, Start kStart = Start::kZero>
HWY_INLINE void multiply_tile(std::size_t rows, const std::byte* left, const std::byte* right,
                              std::size_t chunks, Lookahead lookahead, TileSums& out) {
  static constexpr auto kByRows = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{&multiply_rows<Dot, Panel, kStart, kIndex + 1>...};
  }(std::make_index_sequence<kTileRows>());
  kByRows[rows - 1](left, right, chunks, lookahead, out);
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
