#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backend/cpu/layout.h"
#include "base/arithmetic.h"
#include "base/memory.h"
#include "base/worker_pool.h"
#include "quant/matrix.h"

namespace assay::cpu {

/// Weights in the order in which the kernels read them: one panel after another, padded with zeros.
///
/// A panel holds, for each word of the activations, the matching weights of each of its outputs.
///   int8 is stored plus 128, because the dot-product instructions take one side unsigned.
///   int4 comes in groups: a vector of grids (lane i has those of outputs i and i + lanes), then
///        bytes whose low and high halves belong to two consecutive words.
/// An integer panel ends with its outputs' scales.
struct PackedMatrix {
  Format format;
  std::size_t rows = 0;
  std::size_t chunks = 0;  ///< In a row of the activations.
  std::size_t panel_bytes = 0;
  const std::byte* panels = nullptr;
  const float* bias = nullptr;  ///< Null, or padded to whole panels.

  const std::byte* panel(std::size_t index) const { return panels + index * panel_bytes; }
  const float* scales(std::size_t index, std::size_t panel_width) const {
    return reinterpret_cast<const float*>(panel(index + 1)) - panel_width;
  }
};

/// The chunks that `columns` activations take.
inline std::size_t chunks_for(Element activations, std::size_t columns) {
  return divide_up(columns * bits_of(activations) / 8, kChunkBytes);
}

PackedMatrix pack(const Matrix& matrix, std::span<const float> bias, Arena& arena,
                  WorkerPool& pool);

/// The weights of one output, padded to whole chunks and still rotated if the format is.
std::vector<float> unpack_row(const PackedMatrix& matrix, std::size_t row);

}  // namespace assay::cpu
