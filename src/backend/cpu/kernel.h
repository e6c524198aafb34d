#pragma once

#include <cstddef>
#include <numeric>

#include "backend/cpu/layout.h"
#include "base/arithmetic.h"
#include "quant/format.h"

namespace assay::cpu {

/// How a format is multiplied on the selected ISA. Every kind is exact but for float32 sums.
struct Kernel {
  enum class Kind {
    kFloat,    ///< Nothing is quantized.
    kInteger,  ///< Integers with a scale per row and per token: a whole sum stays in int32.
    kNibbles,  ///< The same sums for int4 on grids, by nibble_tile-inl.h. A segment has one grid.
    /// Any other format. Codes are widened to the operand, which holds them exactly, and summed one
    /// *segment* at a time: a run of columns over which no scale changes.
    kScaled,
  };

  Kind kind;
  Element operand;  ///< What the instructions take: int8, bfloat16 or float32.
  std::size_t segment = Block::kAll;

  bool operator==(const Kernel&) const = default;

  /// The chunks that `columns` activations take.
  std::size_t chunks(std::size_t columns) const {
    return divide_up(columns * unpacked_bytes(operand), kChunkBytes);
  }
};

/// Whether each segment's sum needs the activations' scale. Only fp4 and fp8 codes have 8-bit
/// scales, and their product is still exact in bfloat16, so those scales are applied beforehand.
inline bool scales_segments(const Coding& activations) {
  return activations.grouped() && !is_quantized(activations.scale);
}

inline bool multiplies_nibbles(const Format& format) {
  return format.grids && sums_pairs_in_16_bits();
}

/// Whether the kernel needs to know anything about each segment of the activations.
inline bool has_segment_inputs(const Format& format) {
  return format.weights.zero_points || scales_segments(format.activations) ||
         multiplies_nibbles(format);
}

inline Kernel kernel_for(const Format& format, std::size_t columns) {
  const Coding& weights = format.weights;
  const Coding& activations = format.activations;
  const bool narrow = multiplies_bfloat16() && activations.element != Element::kFloat32;
  const Element floats = narrow ? Element::kBFloat16 : Element::kFloat32;
  if (!weights.quantized()) return {Kernel::Kind::kFloat, floats};

  if (weights.is_plain_integer() && activations.is_plain_integer()) {
    if (multiplies_nibbles(format)) return {Kernel::Kind::kNibbles, Element::kInt8, kGridColumns};
    return {Kernel::Kind::kInteger, Element::kInt8};
  }

  std::size_t segment = weights.block.columns;
  if (scales_segments(activations)) {
    segment = std::gcd(weights.grouped() ? segment : 0, activations.block.columns);
  }
  if (segment == Block::kAll) {  // The kernel is fastest on pairs of segments.
    constexpr std::size_t kLongestPair = 1024;
    segment =
        round_up(divide_up(columns, 2 * divide_up(columns, kLongestPair)), Block::kColumnUnit);
  }
  return {Kernel::Kind::kScaled, floats, segment};
}

}  // namespace assay::cpu
