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
#include "base/arithmetic.h"
#include "base/memory.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {

// A Dot adds, in each lane, the dot product of two words to a sum. All three are passed as bits.

struct Int8Dot {
  static HWY_INLINE Words add(Words sum, Words left, Words right) {
    return hn::BitCast(
        kWords, hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kU8, right), hn::BitCast(kI8, left),
                                           hn::BitCast(kI32, sum)));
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

/// Memory to fetch while a tile computes: as many bytes as it reads, divided by `tiles`, so that
/// several tiles over one panel bring in the next between them.
struct Lookahead {
  const std::byte* start = nullptr;
  std::size_t tiles = 1;
};

/// Where a tile's sums go, as bits.
struct Sums {
  Word* data;
  std::size_t stride;
  bool resume = false;  ///< Start from what `data` holds.
};

template <class Dot, class Panel, std::size_t kRows>
HWY_NOINLINE void multiply_rows(const std::byte* left, const std::byte* right, std::size_t chunks,
                                Lookahead lookahead, Sums out) {
  constexpr std::size_t kPairBytes = Panel::kGroupBytes / (kGroupWords / 2);
  const std::size_t lookahead_stride = divide_up(kPairBytes, lookahead.tiles);
  Panel panel{right};
  Step sums[kRows];
  HWY_UNROLL(12)
  for (std::size_t row = 0; row < kRows; ++row) {
    const Word* held = out.data + row * out.stride;
    sums[row] = out.resume ? Step{load_words(held), load_words(held + kLanes)}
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
      for (std::size_t byte = 0; byte < kPairBytes; byte += kCacheLine) {
        __builtin_prefetch(lookahead.start + byte, 0, 3);
      }
      lookahead.start += lookahead_stride;
      accumulate(words, panel.even());
      accumulate(words + sizeof(Word), panel.odd());
    }
  }

  HWY_UNROLL(12)
  for (std::size_t row = 0; row < kRows; ++row) {
    store_words(sums[row].low, out.data + row * out.stride);
    store_words(sums[row].high, out.data + row * out.stride + kLanes);
  }
}

/// Multiplies the first `rows` rows of a tile of the left operand by one panel.
template <class Dot, class Panel = PlainPanel>
HWY_INLINE void multiply_tile(std::size_t rows, const std::byte* left, const std::byte* right,
                              std::size_t chunks, Lookahead lookahead, Sums out) {
  static constexpr auto kByRows = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{&multiply_rows<Dot, Panel, kIndex + 1>...};
  }(std::make_index_sequence<kTileRows>());
  kByRows[rows - 1](left, right, chunks, lookahead, out);
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
