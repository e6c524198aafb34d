#pragma once

#include <cstddef>

#include "backend/cpu/encode.h"
#include "backend/cpu/packed_matrix.h"

namespace assay::cpu {

/// What a result does to the value that the output holds.
enum class Store {
  kReplace,
  kAdd,
  kGate,  ///< silu(held) * result.
};

/// Some rows of the activations times one panel of a matrix.
struct Product {
  const PackedMatrix& matrix;
  std::size_t panel;
  EncodedRows input;
  std::size_t begin;  ///< The first row of a tile.
  std::size_t end;
  Rows output;  ///< Its column 0 is the matrix's first output.
  Store store;
};

/// Room for one panel, widened, with its grids, scales and zero points.
inline std::size_t staging_floats(const PackedMatrix& matrix) {
  const std::size_t words = matrix.kernel.chunks(matrix.columns) * kChunkWords;
  const std::size_t grids = matrix.format.grids ? matrix.columns / kGridColumns : 0;
  return (words + grids + 2 * matrix.blocks) * tile_shape().panel_width;
}

void multiply(const Product& product, float* staging);

}  // namespace assay::cpu
