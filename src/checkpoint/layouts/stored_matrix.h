#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "base/worker_pool.h"
#include "checkpoint/layouts/layout.h"
#include "checkpoint/ledger.h"
#include "quant/matrix.h"

namespace assay {

/// A matrix in a checkpoint: all of a module, or some rows of a fused one.
struct Place {
  std::string module;
  RowRange rows;
  std::size_t columns = 0;
  bool has_bias = false;  ///< In the architecture, which takes it as a vector of its own.
};

/// A quantized matrix's tensors, which are not read until it is decoded.
class StoredMatrix {
 public:
  /// Takes the tensors from `ledger`. If that leaves a fault there, the matrix cannot be decoded.
  StoredMatrix(Place place, std::shared_ptr<const Layout> layout, Ledger& ledger);

  /// Whether the module's tensors are of this layout's kind, right or wrong.
  static bool is_stored(const std::string& module, const Layout& layout, const Ledger& ledger);

  /// With the block that the checkpoint declares, which decode() may have to cut into rows.
  Format format() const;

  /// The stored numbers as they are. Damaged ones are refused.
  Matrix decode(WorkerPool& pool) const;

 private:
  std::string name_of(std::string_view suffix) const;
  std::string name_among(const Layout::Spellings& spellings, const Ledger& ledger) const;
  RowRange stored_blocks() const;
  std::size_t stored_block_row(std::size_t block_row) const;
  std::size_t blocks_in_row() const;

  void take_scales(Ledger& ledger);
  void take_zero_points(Ledger& ledger);
  void take_group_index(Ledger& ledger);
  void take_input(Ledger& ledger);
  void take_if_zero(const std::string& name, Ledger& ledger);

  void check_redundant_tensors() const;
  std::vector<std::uint32_t> read_column_order() const;
  void read_codes(Matrix& matrix, WorkerPool& pool) const;
  std::vector<float> read_scales() const;
  std::vector<std::int8_t> read_zero_points(WorkerPool& pool) const;
  InputScale read_input() const;

  Place place_;
  std::shared_ptr<const Layout> layout_;
  Format format_;
  const StoredTensor* codes_ = nullptr;
  const StoredTensor* shape_ = nullptr;
  const StoredTensor* scales_ = nullptr;
  const StoredTensor* zero_points_ = nullptr;
  const Packing* zero_point_packing_ = nullptr;
  const StoredTensor* group_index_ = nullptr;
  const StoredTensor* outer_scale_ = nullptr;
  const StoredTensor* input_scale_ = nullptr;
  const StoredTensor* input_zero_point_ = nullptr;
  std::vector<const StoredTensor*> zeros_;  ///< Placeholders that some writers leave.
};

}  // namespace assay
