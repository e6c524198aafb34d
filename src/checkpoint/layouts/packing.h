#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/worker_pool.h"
#include "checkpoint/checkpoint.h"

namespace assay {

/// How a table of codes or zero points, with a row for each output, lies in a tensor. The tensor's
/// elements are words of one or more fields, the first in the lowest bits. Last words are padded.
struct Packing {
  enum class Axis { kColumns, kRows };

  std::string_view dtype;  ///< I32, or a type of one byte.
  int bits = 8;            ///< Of a field: 4 or 8.
  int offset = 0;          ///< What was added to make a field unsigned.

  // For I32 alone.
  Axis along = Axis::kColumns;   ///< Where a word's fields are neighbours.
  bool transposed = false;       ///< The tensor has a row for each column of words.
  bool interleaved = false;      ///< Along rows: the fields hold rows 0, 2, 4, 6, 1, 3, 5, 7.
  std::uint32_t lowered_by = 0;  ///< What was subtracted from each word as a whole.

  std::vector<std::size_t> shape(std::size_t rows, std::size_t columns) const;

  /// Whether the tensor is the table, byte for byte.
  bool is_plain() const { return dtype != "I32" && bits == 8; }
};

/// Some rows of a table.
struct RowRange {
  std::size_t first = 0;
  std::size_t count = 0;
  std::size_t of = 0;  ///< The whole table's.
};

/// Writes one byte for each field, less its offset, row by row.
void unpack(const StoredTensor& tensor, const Packing& packing, RowRange rows, std::size_t columns,
            std::span<std::byte> destination, WorkerPool& pool);

}  // namespace assay
