// The register-tiled product that layout.h describes. Highway includes this once per ISA.

#if defined(ASSAY_BACKEND_CPU_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ASSAY_BACKEND_CPU_TILE_INL_H
#undef ASSAY_BACKEND_CPU_TILE_INL_H
#else
#define ASSAY_BACKEND_CPU_TILE_INL_H
#endif

#include <array>
#include <cstring>
#include <type_traits>
#include <utility>

#include "backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {

// A Dot adds, in each lane, the dot product of two words to a sum. All three are passed as bits.

/// The right side is stored plus 128. What that adds to a sum is the result for a right side of
/// kStoredZeros, which the caller takes away.
struct Int8Dot {
  /// AVX2 adds each pair of products in 16 bits, so the left side must be rid of its Excess.
  static constexpr bool kSaturates = HWY_TARGET == HWY_AVX2;

  static HWY_INLINE Words add(Words sum, Words left, Words right) {
    const auto codes = hn::BitCast(kI8, left);
    const auto stored = hn::BitCast(kU8, right);
    if constexpr (kSaturates) {
      const auto pairs = hn::SatWidenMulPairwiseAdd(kI16, stored, codes);
      return hn::Add(sum,
                     hn::BitCast(kWords, hn::WidenMulPairwiseAdd(kI32, pairs, hn::Set(kI16, 1))));
    }
    return hn::BitCast(kWords,
                       hn::SumOfMulQuadAccumulate(kI32, stored, codes, hn::BitCast(kI32, sum)));
  }
};

#if HWY_TARGET == HWY_AVX2
/// One instruction, where uses_avx_vnni().
struct AvxVnniDot : Int8Dot {
  static constexpr bool kSaturates = false;

  static HWY_INLINE Words add(Words sum, Words left, Words right) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(right.raw), "x"(left.raw));
    return sum;
  }
};
#endif

/// Calls `use` with the selected ISA's fastest Dot for int8.
template <class Use>
HWY_INLINE auto with_int8_dot(const Use& use) {
#if HWY_TARGET == HWY_AVX2
  if (uses_avx_vnni()) return use(AvxVnniDot());
#endif
  return use(Int8Dot());
}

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

#if HWY_NATIVE_DOT_BF16
struct BFloat16Dot {
  static HWY_INLINE Words add(Words sum, Words left, Words right) {
    Floats unused = hn::Zero(kF32);
    return hn::BitCast(kWords, hn::ReorderWidenMulAccumulate(kF32, hn::BitCast(kBf16, left),
                                                             hn::BitCast(kBf16, right),
                                                             hn::BitCast(kF32, sum), unused));
  }
};
#else
/// bfloat16 values are multiplied as float32, which the left operand holds already.
using BFloat16Dot = Float32Dot;
#endif

/// The columns in a word of floats.
template <class Dot>
inline constexpr std::size_t kWordColumns = std::is_same_v<Dot, Float32Dot> ? 1 : 2;

/// Gives two columns of bfloat16 to `use`, as `Dot` takes them.
template <class Dot, class Use>
HWY_INLINE void use_pairs(const Use& use, Step pairs) {
  if constexpr (kWordColumns<Dot> == 2) {
    use(pairs);
  } else {
    const Words second = hn::Set(kWords, 0xFFFF0000);
    use(Step{hn::ShiftLeft<16>(pairs.low), hn::ShiftLeft<16>(pairs.high)});
    use(Step{hn::And(pairs.low, second), hn::And(pairs.high, second)});
  }
}

/// A panel is read in groups of this many words.
inline constexpr std::size_t kGroupWords = 8;

/// What the readers of panels share. Each has a `read(use)`, which takes kVectors vectors and calls
/// `use` with the kReadWords steps that they hold.
template <std::size_t kWordCount, std::size_t kVectors>
struct Panel {
  static constexpr std::size_t kReadWords = kWordCount;
  static constexpr std::size_t kReadBytes = kVectors * kVectorBytes;
  static constexpr std::size_t kMaxRows = kTileRows;  ///< More share a widened copy.

  const std::byte* next;

  HWY_INLINE void begin_group() {}
  HWY_INLINE Words take() { return load_words(std::exchange(next, next + kVectorBytes)); }
};

/// Reads a panel that is stored as the instructions take it.
struct PlainPanel : Panel<2, 4> {
  template <class Use>
  HWY_INLINE void read(const Use& use) {
    use(Step{take(), take()});
    use(Step{take(), take()});
  }

  HWY_INLINE Step at(std::size_t word) const {
    return {load_words(next + 2 * word * kVectorBytes),
            load_words(next + (2 * word + 1) * kVectorBytes)};
  }
};

#if HWY_NATIVE_DOT_BF16
using BFloat16Panel = PlainPanel;
#else
struct BFloat16Panel : Panel<4, 4> {
  template <class Use>
  HWY_INLINE void read(const Use& use) {
    use_pairs<BFloat16Dot>(use, {take(), take()});
    use_pairs<BFloat16Dot>(use, {take(), take()});
  }
};
#endif

/// Memory to fetch while a tile computes, `stride` bytes further for each read.
struct Lookahead {
  const std::byte* start = nullptr;
  std::size_t stride = PlainPanel::kReadBytes;
};

/// A tile's sums, as bits.
struct TileSums {
  HWY_ALIGN Word rows[kTileRows][kPanelWidth];
};

template <std::size_t kRows>
HWY_INLINE void clear(Step (&sums)[kRows]) {
  HWY_UNROLL(12)
  for (std::size_t row = 0; row < kRows; ++row) sums[row] = {hn::Zero(kWords), hn::Zero(kWords)};
}

template <std::size_t kRows>
HWY_INLINE void store_sums(const Step (&sums)[kRows], TileSums& out) {
  HWY_UNROLL(12)
  for (std::size_t row = 0; row < kRows; ++row) store_step(sums[row], out.rows[row]);
}

/// Without this GCC keeps each sum twice, as the instruction's type and as bits, and spills.
HWY_INLINE void pin([[maybe_unused]] Step& sums) {
#if HWY_ARCH_X86
  asm("" : "+v"(sums.low.raw));
  asm("" : "+v"(sums.high.raw));
#endif
}

/// Adds groups [first, end) to sums that stay in registers. `panel` has been read up to `first`.
template <class Dot, std::size_t kUnrolledReads = 1, class Reader, std::size_t kRows>
HWY_INLINE void add_groups(const std::byte* left, Reader& panel, std::size_t first, std::size_t end,
                           Lookahead& lookahead, Step (&sums)[kRows]) {
  HWY_ASSUME(first < end);
  for (std::size_t group = first; group < end; ++group) {
    const std::byte* words =
        left + tiled_offset(kTileRows, 0, 0, group * kGroupWords * sizeof(Word));
    panel.begin_group();
    HWY_UNROLL(kUnrolledReads)
    for (std::size_t read = 0; read < kGroupWords / Reader::kReadWords; ++read) {
      prefetch(lookahead.start, Reader::kReadBytes);
      lookahead.start += lookahead.stride;
      panel.read([&](Step step) HWY_ATTR {
        HWY_UNROLL(12)
        for (std::size_t row = 0; row < kRows; ++row) {
          Word word = 0;
          std::memcpy(&word, words + row * kChunkBytes, sizeof word);
          sums[row].low = Dot::add(sums[row].low, hn::Set(kWords, word), step.low);
          sums[row].high = Dot::add(sums[row].high, hn::Set(kWords, word), step.high);
          if constexpr (kLanes < 16) pin(sums[row]);  // Or GCC reorders integer sums, and spills.
        }
        words += sizeof(Word);
      });
      HWY_UNROLL(12)
      for (std::size_t row = 0; row < kRows; ++row) pin(sums[row]);
    }
  }
}

enum class Start { kZero, kResume };

// Its arguments fit in registers: one passed in memory made each call wait for earlier stores,
// which cost 8% of prefill.
template <class Dot, class Reader, Start kStart, std::size_t kRows>
HWY_NOINLINE HWY_FLATTEN void multiply_rows(const std::byte* left, const std::byte* right,
                                            std::size_t chunks, Lookahead lookahead,
                                            TileSums& out) {
  Reader panel{};  // On Arm, implicit constructors are compiled for the wrong ISA.
  panel.next = right;
  Step sums[kRows]{};
  HWY_UNROLL(12)
  for (std::size_t row = 0; row < kRows; ++row) {
    sums[row] = kStart == Start::kResume
                    ? Step{load_words(out.rows[row]), load_words(out.rows[row] + kLanes)}
                    : Step{hn::Zero(kWords), hn::Zero(kWords)};
  }
  add_groups<Dot>(left, panel, 0, chunks * kChunkWords / kGroupWords, lookahead, sums);
  store_sums(sums, out);
}

/// Multiplies the first `rows` rows of a tile of the left operand by one panel.
template <class Dot, class Reader = PlainPanel, Start kStart = Start::kZero>
HWY_INLINE void multiply_tile(std::size_t rows, const std::byte* left, const std::byte* right,
                              std::size_t chunks, Lookahead lookahead, TileSums& out) {
  static constexpr auto kByRows = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{&multiply_rows<Dot, Reader, kStart, kIndex + 1>...};
  }(std::make_index_sequence<kTileRows>());
  kByRows[rows - 1](left, right, chunks, lookahead, out);
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
