#include "backend/cuda/tiling.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace assay::cuda {
namespace {

constexpr std::size_t kMostSlices = 8;
constexpr std::size_t kLeastSliceBlocks = 4;
constexpr std::size_t kLongSlice = 96;
constexpr int kOverheadBytes = 2048;  // Of shared memory, for each thread block.

/// A few tokens are bound by memory, and it takes this many thread blocks to keep that busy.
std::size_t wanted_thread_blocks(const BlockLayout& layout) { return layout.widens() ? 512 : 128; }

std::size_t blocks_in_slice(std::size_t blocks, std::size_t wanted_slices) {
  const std::size_t most = std::clamp(blocks / kLeastSliceBlocks, 1UZ, kMostSlices);
  return divide_up(blocks, std::clamp(wanted_slices, 1UZ, most));
}

int tile_for(const BlockLayout& layout, std::size_t tokens, bool has_short_slices,
             const DeviceInfo& device) {
  if (tokens <= 8) return 8;
  if (tokens <= 32) return 32;
  if (tokens <= 64 || !device.warpgroups) return 64;
  // The widest tile has no registers for a second set of sums, so its slices meet in memory.
  const bool has_widest =
      layout.operand == Element::kInt8 ||
      (layout.operand != Element::kFloat8 && !layout.widens() && !has_short_slices);
  const bool fills_it = round_up(tokens, 128) % 256 == 0 || tokens > 1024;
  return has_widest && fills_it ? 256 : 128;
}

}  // namespace

Tiling tile_product(const BlockLayout& layout, std::size_t panels, std::size_t blocks,
                    std::size_t tokens, const DeviceInfo& device) {
  const std::size_t float_slice = blocks_in_slice(blocks, wanted_thread_blocks(layout) / panels);
  Tiling tiling{.tile =
                    tile_for(layout, tokens, float_slice < std::min(blocks, kLongSlice), device)};
  const bool wide = panels_in_tile(tiling.tile) > 1;
  tiling.token_tiles = divide_up(tokens, tiling.tile);
  tiling.row_tiles = panels / panels_in_tile(tiling.tile);

  const bool exact = layout.operand == Element::kInt8;
  const std::size_t wanted = wide ? device.multiprocessors : wanted_thread_blocks(layout);
  const std::size_t room = wanted / tiling.tiles();
  tiling.slice_blocks = exact ? blocks_in_slice(blocks, room) : float_slice;
  tiling.splits = room > 1 || tiling.tile == 256 ? divide_up(blocks, tiling.slice_blocks) : 1;

  // Narrow tiles leave half of the shared memory to the next kernel, which starts early.
  const int sharing =
      wide ? 1 : 2 * divide_up(tiling.tiles() * tiling.splits, device.multiprocessors);
  const int stage = stage_bytes(layout, tiling.tile);
  tiling.stages =
      std::clamp((device.shared_bytes / sharing - kOverheadBytes) / stage, 3, kMostStages);
  tiling.shared_bytes = tiling.stages * stage + control_bytes(tiling.tile);
  return tiling;
}

}  // namespace assay::cuda
