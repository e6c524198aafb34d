#pragma once

#include <cstddef>

#include "backend/cuda/device.h"
#include "backend/cuda/layout.h"

namespace assay::cuda {

/// How one product is divided among thread blocks.
struct Tiling {
  int tile;  ///< Tokens.
  unsigned token_tiles;
  unsigned row_tiles;
  unsigned splits;  ///< 1, or else a thread block for each slice.
  /// For floating-point sums this follows from the matrix alone, which is what keeps their bits.
  int slice_blocks;
  int stages;
  unsigned shared_bytes;

  unsigned threads() const { return panels_in_tile(tile) * kPanelThreads; }
  std::size_t tiles() const { return std::size_t{token_tiles} * row_tiles; }
  std::size_t partial_bytes() const {
    return splits == 1 ? 0 : tiles() * splits * threads() * tile / 2 * sizeof(float);
  }
};

Tiling tile_product(const BlockLayout& layout, std::size_t panels, std::size_t blocks,
                    std::size_t tokens, const DeviceInfo& device);

}  // namespace assay::cuda
