#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "quant/element.h"

namespace assay {

/// The rows and columns that share a scale. Blocks at a matrix's edges may be partial.
struct Block {
  static constexpr std::size_t kAll = std::size_t{1} << 30;
  /// Kernels take 1 row or a multiple of kRowUnit, and a multiple of kColumnUnit columns.
  static constexpr std::size_t kRowUnit = 32;
  static constexpr std::size_t kColumnUnit = 16;

  std::size_t rows = 1;
  std::size_t columns = kAll;

  bool operator==(const Block&) const = default;
};

inline constexpr Block kPerRow{1, Block::kAll};
inline constexpr Block kPerTensor{Block::kAll, Block::kAll};

/// How one side of a product stores its numbers. A quantized value is
///     (code - zero point) * its block's scale * the outer scale.
/// Only fp8 scales have an outer scale, a float32 for the matrix or the token.
struct Coding {
  Element element;
  Block block = kPerRow;  ///< A row of activations is a token.
  Element scale = Element::kFloat32;
  /// For integer codes: an int8 in each block. Activations have them per token or per tensor.
  bool zero_points = false;

  constexpr bool quantized() const { return is_quantized(element); }
  constexpr bool grouped() const { return block.columns != Block::kAll; }
  /// Whether a whole row's products can be summed as they are, in integers.
  constexpr bool is_plain_integer() const {
    return is_integer(element) && !grouped() && !zero_points;
  }
  constexpr bool has_outer_scale() const { return scale == Element::kFloat8; }
  bool operator==(const Coding&) const = default;
};

/// Stands for the model's data type, until with_data_type() puts that in its place.
inline constexpr Coding kUnquantizedInput{Element::kBFloat16};
inline constexpr Coding kNvFp4{Element::kFloat4, {1, 16}, Element::kFloat8};

/// How a matrix product stores its numbers. Kernels are chosen by format, never by a method's name.
struct Format {
  Coding weights;
  Coding activations;  ///< Quantized only if the weights are. Otherwise bfloat16 or float32.
  /// The matrix brings the activations' per-tensor or outer scale. Otherwise each token finds its
  /// own: one for a whole batch would make a request's bits depend on its neighbours.
  bool static_input = false;
  /// Weights and activations both pass through a Rotation, which makes a scale per row enough.
  bool rotated = false;
  /// int4 weights with a scale per row, whose code stands for the int8
  /// base + step * (code + 8) - 128, with a Grid for each kGridColumns of them.
  bool grids = false;

  bool operator==(const Format&) const = default;
};

inline constexpr std::size_t kGridColumns = 32;

/// Sixteen evenly spaced levels among the 256 of a byte: base + 15 * step <= 255.
struct Grid {
  std::uint8_t step;
  std::uint8_t base;
};

/// Floating-point weights of this type. Processors multiply no float16, so it meets float32.
Format unquantized(Element data_type);

/// A rotation pads rows to whole blocks.
std::size_t stored_columns(const Format& format, std::size_t columns);

/// Codes, scales, zero points and grids together.
std::size_t stored_bytes(const Format& format, std::size_t rows, std::size_t columns);

/// Such as "fp8/128x128 x fp8/128". A scale per row or per token goes without saying.
std::string describe(const Format& format);

}  // namespace assay
