#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "quant/format.h"
#include "quant/rotation.h"
#include "quant/scale.h"

namespace assay {

/// Floating-point weights as a checkpoint stores them: one row per output.
struct FloatMatrix {
  std::string name;
  Element element;
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::span<const std::byte> bytes;

  /// Fills the first `columns` values of `destination`.
  void read_row(std::size_t row, std::span<float> destination) const {
    widen(element, &bytes[row * columns * unpacked_bytes(element)], destination.first(columns));
  }

  /// Refuses the matrix if any of `values`, which were read or computed from it, is not finite.
  void require_finite(std::span<const float> values) const {
    if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return;
    refuse("tensor '{}' holds NaN or infinity: the checkpoint is damaged; fetch it again", name);
  }
};

/// Weights in some Format, row by row, for a backend to pack.
struct Matrix {
  Format format;
  std::size_t rows = 0;
  std::size_t columns = 0;              ///< Of the input; a row holds stored_columns() values.
  std::vector<std::byte> codes;         ///< Unpacked (element.h).
  std::span<const std::byte> borrowed;  ///< A checkpoint's own bytes, in place of `codes`.
  /// One for each block, row by row. Each is a number that the format's scale type holds.
  std::vector<float> scales;
  std::vector<std::int8_t> zero_points;  ///< Likewise.
  float outer_scale = 1;
  InputScale input;
  /// The input column that each stored column multiplies, or empty for their own order. Not with
  /// grouped activations or a rotation.
  std::vector<std::uint32_t> column_order;
  std::vector<Grid> grids;
  std::shared_ptr<const Rotation> rotation;

  std::size_t row_bytes() const {
    return stored_columns(format, columns) * unpacked_bytes(format.weights.element);
  }
  std::span<const std::byte> row(std::size_t index) const {
    return (codes.empty() ? borrowed : codes).subspan(index * row_bytes(), row_bytes());
  }

  std::size_t blocks_in_row() const {
    return divide_up(stored_columns(format, columns), format.weights.block.columns);
  }
  /// Where a row's scales and zero points begin.
  std::size_t first_block(std::size_t row) const {
    return row / format.weights.block.rows * blocks_in_row();
  }
};

}  // namespace assay
