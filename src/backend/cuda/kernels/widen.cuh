#pragma once

// Turns a thread's share of a packed block (layout.h) into operands.

#include "backend/cuda/kernels/common.cuh"

namespace assay::cuda {

using Operands = Word[kThreadRegisters];

template <int kWords>
ASSAY_INLINE void load_words(const std::byte* block, int thread, Word (&words)[kWords]) {
  ASSAY_UNROLL
  for (int i = 0; i < kWords; i += 4) {
    const auto four = load<uint4>(block + BlockLayout::word_offset(thread, i));
    words[i] = four.x, words[i + 1] = four.y, words[i + 2] = four.z, words[i + 3] = four.w;
  }
}

/// The two codes in the low bits of each half of `codes`, less `zero`. Exact.
template <Element kOperand, Element kCodes>
ASSAY_INLINE Pair<kOperand> widen_pair(Word codes, const Pair<kOperand>& zero) {
  constexpr Word kBoth = 0x10001;
  constexpr int kMantissa = kOperand == kBFloat16 ? 7 : 10;
  constexpr Word kBias = kOperand == kBFloat16 ? 127 : 15;
  const auto pair = [](Word bits) { return bits_as<Pair<kOperand>>(bits); };
  const auto power_of_two = [](Word exponent) { return ((kBias + exponent) << kMantissa) * kBoth; };

  // Integers go into the mantissa of a number whose last bit is worth 1.
  const Word unit = power_of_two(kMantissa);
  if constexpr (kCodes == kInt4) {
    return __hsub2(pair((codes & 0xF * kBoth) | unit), __hadd2(pair(unit + 8 * kBoth), zero));
  } else if constexpr (kCodes == kInt8) {
    const auto low_bits = pair((codes & 0x7F * kBoth) | unit);
    return __hsub2(__hsub2(low_bits, pair((codes & 0x80 * kBoth) | unit)), zero);
  } else {
    constexpr int kSign = bits_of(kCodes) - 1;
    constexpr int kShift = kMantissa - (kCodes == kFloat8 ? 3 : 1);
    const Word sign = (codes << (15 - kSign)) & 0x8000 * kBoth;
    const Word magnitude = (codes << kShift) & (((1 << kSign) - 1) << kShift) * kBoth;
    return __hmul2(pair(sign | magnitude), pair(power_of_two(kBias - (kCodes == kFloat8 ? 7 : 1))));
  }
}

/// A group's scale is applied here, so a weight is rounded to the operand's precision.
template <Element kOperand, Element kCodes>
ASSAY_INLINE void widen_block(const BlockLayout& layout, const std::byte* block, int thread,
                              Operands& operands) {
  constexpr BlockLayout kFixed{kOperand, kCodes};
  constexpr int kExpansion = kFixed.expansion();
  Word words[kThreadRegisters / kExpansion];
  load_words(block, thread, words);
  const auto line = [&](int index) {
    return load<Word>(block + BlockLayout{kOperand, kCodes}.line_offset(thread, index));
  };
  ASSAY_UNROLL
  for (int step = 0; step < kBlockSteps; ++step) {
    const int own = step * layout.scale_lines / kBlockSteps;
    ASSAY_UNROLL
    for (int i = 4 * step; i < 4 * step + 4; ++i) {
      const Word codes = words[i / kExpansion] >> i % kExpansion * bits_of(kCodes);
      if constexpr (kOperand == kInt8) {
        constexpr Word kPlainGrids = (120 << 8 | 1) * 0x10001;
        const Word grids = layout.scale_lines ? line(own) : kPlainGrids;
        const Word spacing = __byte_perm(grids, 0, i % 2 ? 0x4442 : 0x4440);
        const Word bases = __byte_perm(grids, 0, i % 2 ? 0x3333 : 0x1111);
        operands[i] = ((codes & 0x0F0F0F0F) * spacing + bases) ^ 0x80808080;
      } else {
        const auto own_half = [&](Word both) {
          return bits_as<Pair<kOperand>>(__byte_perm(both, 0, i % 2 ? 0x3232 : 0x1010));
        };
        const Word zeros = layout.zero_lines ? line(layout.scale_lines + own) : 0;
        const Word scales = layout.scale_lines ? line(own) : pack_pair<kOperand>(1, 1);
        operands[i] = bits_as<Word>(
            __hmul2(widen_pair<kOperand, kCodes>(codes, own_half(zeros)), own_half(scales)));
      }
    }
  }
}

template <Element kOperand, bool kWidens>
ASSAY_INLINE void read_block(const BlockLayout& layout, const std::byte* block, int thread,
                             Operands& operands) {
  if constexpr (!kWidens) {
    load_words(block, thread, operands);
  } else if (kOperand == kInt8 || layout.codes == kInt4) {
    widen_block<kOperand, kInt4>(layout, block, thread, operands);
  } else if (layout.codes == kInt8) {
    widen_block<kOperand, kInt8>(layout, block, thread, operands);
  } else if (layout.codes == kFloat8) {
    widen_block<kOperand, kFloat8>(layout, block, thread, operands);
  } else {
    widen_block<kOperand, kFloat4>(layout, block, thread, operands);
  }
}

/// What a block of fp8 operands is multiplied by.
ASSAY_INLINE float block_scale(const BlockLayout& layout, const std::byte* block, int thread,
                               int half) {
  const int offset = BlockLayout{kFloat8, kFloat8}.line_offset(thread, half);
  return layout.scale_lines ? load<float>(block + offset) : 1;
}

}  // namespace assay::cuda
