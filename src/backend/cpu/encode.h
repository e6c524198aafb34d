#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "backend/cpu/kernel.h"
#include "base/memory.h"

namespace assay::cpu {

/// Two adjacent int8 codes whose sum lies beyond 128 could overflow where sums_pairs_in_16_bits().
/// The second is then left out of the operand, and multiplied apart. After a rotation, about one
/// word in 40 has such a pair.
struct Excess {
  std::uint32_t word;  ///< Which of its row.
  Word codes;
};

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
  /// One for each word, and a cache line more, so that rows start in different cache sets.
  std::size_t most_excesses() const {
    if (kernel.kind != Kernel::Kind::kInteger || !sums_pairs_in_16_bits()) return 0;
    return kernel.chunks(columns) * kChunkWords + kCacheLine / sizeof(Excess);
  }
};

Encoding make_encoding(const Matrix& matrix, const std::optional<RmsNorm>& norm);

/// What turns a row's sums back into real numbers.
struct RowScale {
  float scale = 1;
  std::int32_t offset = 0;  ///< What storing int8 weights plus 128 adds to each integer sum.
  std::span<const Excess> excesses;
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
  Excess* excesses = nullptr;        ///< Encoding::most_excesses() for each row.
};

/// Encodes rows [begin, end), which are no more than a tile has.
void encode(const Encoding& encoding, Rows input, std::size_t begin, std::size_t end,
            float* staging, EncodedRows output);

}  // namespace assay::cpu
