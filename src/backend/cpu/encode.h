#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "backend/backend.h"

namespace assay::cpu {

/// What happens to a linear layer's input before the product, all in one visit to each row.
struct Encoding {
  Element element;
  std::size_t chunks = 0;
  std::optional<float> norm_epsilon;
  /// One per column, or none: the norm's gain times the rotation's factors.
  AlignedVector<float> factors;
  std::shared_ptr<const Rotation> rotation;
};

/// What turns a row's integer sums back into real numbers.
struct RowScale {
  float scale;
  std::int32_t offset;  ///< What storing the weights plus 128 adds to each sum.
};

/// Activations as a left operand.
struct EncodedRows {
  std::byte* tiles = nullptr;
  RowScale* scales = nullptr;  ///< For int8.
};

/// Encodes rows [begin, end). `staging` holds one row of floats, padded to whole chunks.
void encode(const Encoding& encoding, Rows input, std::size_t begin, std::size_t end,
            float* staging, EncodedRows output);

}  // namespace assay::cpu
