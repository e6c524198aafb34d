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

/// `staging` holds one panel of int8.
void multiply(const Product& product, std::byte* staging);

}  // namespace assay::cpu
