#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "backend/backend.h"
#include "backend/cpu/kernel.h"
#include "base/memory.h"

namespace assay::cpu {

/// What happens to a linear layer's input before the product, all in one visit to each row.
struct Encoding {
  Coding coding;
  Kernel kernel;
  std::size_t columns = 0;   ///< As stored.
  std::size_t segments = 0;  ///< None unless the kernel needs a SegmentInput for each.
  std::optional<InputScale> static_scale;
  std::optional<float> norm_epsilon;
  /// One per column, or none: the norm's gain times the rotation's factors.
  AlignedVector<float> factors;
  std::shared_ptr<const Rotation> rotation;
  std::vector<std::uint32_t> column_order;

  bool operator==(const Encoding&) const = default;

  std::size_t padded_columns() const { return round_up(columns, Rotation::kBlock); }
  std::size_t staging_floats() const { return 2 * padded_columns(); }
};

Encoding make_encoding(const Matrix& matrix, const std::optional<RmsNorm>& norm);

/// What turns a row's sums back into real numbers.
struct RowScale {
  float scale = 1;
  std::int32_t offset = 0;  ///< What storing int8 weights plus 128 adds to each integer sum.
};

/// One segment of a row.
struct SegmentInput {
  float scale;
  float sum;  ///< Of its operands, for the weights' zero points or grids.
};

/// Activations as a left operand.
struct EncodedRows {
  std::byte* tiles = nullptr;
  RowScale* scales = nullptr;
  SegmentInput* segments = nullptr;  ///< [tile][segment][row of the tile]
};

/// Encodes rows [begin, end), which are no more than a tile has.
void encode(const Encoding& encoding, Rows input, std::size_t begin, std::size_t end,
            float* staging, EncodedRows output);

}  // namespace assay::cpu
