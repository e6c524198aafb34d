#pragma once

#include <cstddef>
#include <cstdint>

// Every product here, in linear layers and in attention, is built from one step: broadcast a 32-bit
// *word* of the left operand (four int8, two int16 or bfloat16, or one float32), and take its dot
// product with a vector that holds the matching word of as many outputs as it has lanes. An output
// lives in one lane from its first term to its last, so there is no sum across lanes, and nothing
// about the batch can change the order of its terms.

namespace assay::cpu {

using Word = std::uint32_t;

/// Four int8 weights of zero: weights are stored plus 128.
inline constexpr Word kStoredZeros = 0x80808080;

/// Rows are padded to whole chunks of one cache line.
inline constexpr std::size_t kChunkWords = 16;
inline constexpr std::size_t kChunkBytes = kChunkWords * sizeof(Word);

/// The outputs that stay in registers at once: `rows` of the left operand by one *panel* of the
/// right, which is two vectors wide and stored word by word.
struct TileShape {
  std::size_t rows;
  std::size_t panel_width;
};

/// For the selected ISA.
TileShape tile_shape();
bool multiplies_bfloat16();
bool uses_avx_vnni();
/// As AVX2 does with products of bytes, without VNNI.
bool sums_pairs_in_16_bits();

/// A left operand is stored as [tile][chunk][row of the tile][word], so that a kernel reaches all
/// of a tile's rows at fixed distances from one pointer. This is where a row's byte lies.
constexpr std::size_t tiled_offset(std::size_t tile_rows, std::size_t chunks, std::size_t row,
                                   std::size_t byte) {
  const std::size_t chunk = row / tile_rows * chunks + byte / kChunkBytes;
  return (chunk * tile_rows + row % tile_rows) * kChunkBytes + byte % kChunkBytes;
}

}  // namespace assay::cpu
