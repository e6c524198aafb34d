#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "backend/cpu/kernel.h"
#include "base/memory.h"
#include "base/worker_pool.h"
#include "quant/matrix.h"

namespace assay::cpu {

/// Weights in the order in which the kernels read them: one panel after another, padded with zeros.
///
/// A panel begins with its scales, then its zero points, each block by block with one for every
/// output. Outputs that share their scales have just one, a float32. The codes follow, a few
/// columns of every output at a time, as the readers in panels-inl.h describe.
struct PackedMatrix {
  Format format;
  Kernel kernel;
  std::size_t rows = 0;
  std::size_t columns = 0;  ///< As stored.
  std::size_t blocks = 0;   ///< In a row.
  float outer_scale = 1;
  std::size_t zero_points_offset = 0;  ///< In a panel.
  std::size_t codes_offset = 0;
  std::size_t panel_bytes = 0;
  std::size_t panel_stride = 0;
  const std::byte* panels = nullptr;
  const float* bias = nullptr;  ///< Null, or padded to whole panels.

  const std::byte* panel(std::size_t index) const { return panels + index * panel_stride; }
  bool shares_scales() const { return format.weights.block.rows > 1; }
};

/// The parts of a linear layer, in one run of memory that a pass reads from end to end: part after
/// part, or panel by panel in turn where two parts make one output.
struct PackedParts {
  std::vector<PackedMatrix> matrices;
  std::span<const std::byte> memory;
};

PackedParts pack(const LinearSpec& spec, Arena& arena, WorkerPool& pool);

/// The weights of one output, as they are stored: rotated or reordered if the matrix was.
std::vector<float> unpack_row(const PackedMatrix& matrix, std::size_t row);

}  // namespace assay::cpu
