#pragma once

// Where numbers lie in device memory. The host and the kernels share it, so all of it is constexpr.

#include <cstddef>
#include <cstdint>

#include "quant/element.h"

namespace assay::cuda {

inline constexpr int kWarpThreads = 32;

// A product takes its weights as the tensor cores' left operand, and its tokens as the right one,
// whose width can shrink to 8. Four warps multiply a *panel* of 64 rows, one *block* at a time:
// as many columns as make 128 bytes of operands, in four steps.
inline constexpr int kPanelRows = 64;
inline constexpr int kPanelThreads = 128;
inline constexpr int kBlockBytes = 128;
inline constexpr int kBlockSteps = 4;
inline constexpr int kThreadRegisters = 16;  ///< Of operands, in one block.

/// A thread holds two rows of a panel, 8 apart: its halves.
constexpr int panel_row(int thread, int half) {
  return thread / kWarpThreads * 16 + thread % kWarpThreads / 4 + 8 * half;
}

/// A thread's register holds 4 bytes of a block's row, from here on. Odd ones are of the second
/// half.
constexpr int register_byte(int thread, int index) { return index / 2 * 16 + thread % 4 * 4; }

/// One block of one panel: its codes in the order in which threads load them, then its *lines*.
/// A line has a word for each four threads, which share their rows.
struct BlockLayout {
  static constexpr int kLineBytes = kPanelThreads;

  Element operand;  ///< What the tensor cores take: bfloat16, float16, int8 or fp8.
  Element codes;    ///< If it is another type, it is widened in registers. int4 is stored plus 8.
  /// Lines of scales or Grids, each for an equal share of the steps, with 16 bits for each half.
  /// An fp8 operand has none or two: a float32 scale for each half.
  int scale_lines = 0;
  int zero_lines = 0;  ///< None, or as many.

  constexpr bool widens() const { return codes != operand; }
  constexpr int columns() const { return 8 * kBlockBytes / bits_of(operand); }
  /// Registers to a stored word. Each of a register's operands has its code in its own bits.
  constexpr int expansion() const { return bits_of(operand) / bits_of(codes); }
  constexpr int code_bytes() const { return kPanelRows * kBlockBytes / expansion(); }
  constexpr int bytes() const { return code_bytes() + (scale_lines + zero_lines) * kLineBytes; }

  /// A thread loads four words at once.
  static constexpr int word_offset(int thread, int word) {
    return (word / 4 * kPanelThreads + thread) * 16 + word % 4 * 4;
  }
  constexpr int line_offset(int thread, int line) const {
    return code_bytes() + line * kLineBytes + thread / 4 * 4;
  }
};

/// Encoded activations are [tile of tokens][block][token][128 bytes]. Within 8 tokens the 16-byte
/// pieces are swizzled, as Hopper's tensor cores read shared memory.
constexpr int swizzled(int token, int byte) {
  return token * kBlockBytes + (byte ^ token % 8 * 16);
}

/// Which of those rows of 128 bytes is a token's.
constexpr std::size_t encoded_row(int tile, int blocks, int token, int block) {
  return (static_cast<std::size_t>(token / tile) * blocks + block) * tile + token % tile;
}

/// Tiles this wide have two panels.
constexpr int panels_in_tile(int tokens) { return tokens >= 128 ? 2 : 1; }

/// One stage of a product's pipeline in shared memory: activations, weights, activations' scales.
constexpr int stage_bytes(const BlockLayout& layout, int tokens) {
  constexpr int kSwizzleBytes = 1024;
  const int scales = layout.operand == Element::kFloat8 ? 4 * tokens : 0;
  const int bytes = tokens * kBlockBytes + panels_in_tile(tokens) * layout.bytes() + scales;
  return (bytes + kSwizzleBytes - 1) / kSwizzleBytes * kSwizzleBytes;
}

/// In the end the stages hold the sums, this many for each token. The padding avoids bank
/// conflicts.
constexpr int crossed_words(int tokens) { return panels_in_tile(tokens) * kPanelRows + 4; }

inline constexpr int kMostStages = 16;

/// After the stages: two barriers for each, and the tokens' scales.
constexpr int control_bytes(int tokens) { return 16 * kMostStages + 4 * tokens; }

// The cache holds a head of a token as *octets* of 8 dimensions, placed so that a warp loads 32
// adjacent ones into the registers that attention's products want them in.
inline constexpr int kOctet = 8;
inline constexpr int kWidestHead = 128;
inline constexpr int kSlots = 64;  ///< Tokens in a page.

constexpr int key_octet(int width, int slot, int octet) {
  return (slot / 8 * (width / 32) + octet / 4) * kWarpThreads + slot % 8 * 4 + octet % 4;
}

constexpr int value_octet(int width, int slot, int octet) {
  return kSlots * width / kOctet + (octet / 8 * 16 + slot / 8 * 2 + slot % 2) * kWarpThreads +
         octet % 8 * 4 + slot % 8 / 2;
}

/// One head of one layer in a page: its keys' and values' octets, then a bfloat16 scale for each
/// octet of integers.
struct HeadLayout {
  Element codes;  ///< bfloat16 stands for float16 keys with bfloat16 values.
  int width;      ///< Padded to 64 or 128.

  constexpr bool has_scales() const { return codes == Element::kInt8 || codes == Element::kInt4; }
  constexpr int octets() const { return 2 * kSlots * width / kOctet; }
  constexpr int code_bytes() const { return octets() * bits_of(codes); }
  constexpr int bytes() const { return code_bytes() + (has_scales() ? 2 * octets() : 0); }

  /// A query's result over one page: its sums of values, its exponent and its total.
  constexpr int partial_floats() const { return width + 4; }
};

}  // namespace assay::cuda
