#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "quant/format.h"
#include "quant/rotation.h"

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
    widen(element, &bytes[row * columns * bits_of(element) / 8], destination.first(columns));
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
  std::size_t columns = 0;            ///< Of the input; a row holds stored_columns() values.
  std::span<const std::byte> floats;  ///< Floating-point formats: the checkpoint's own bytes.
  std::vector<std::int8_t> integers;  ///< Integer formats: one value per byte.
  std::vector<float> scales;          ///< Integer formats: one per row.
  std::vector<Grid> grids;            ///< int4: one per group.
  std::shared_ptr<const Rotation> rotation;
};

}  // namespace assay
