#pragma once

// What each kernel is launched with.

#include <cstddef>
#include <cstdint>

#include "backend/cuda/layout.h"

// Launches are compared byte for byte, to find their graph.
#pragma GCC diagnostic push
#ifndef __CUDACC__
#pragma GCC diagnostic error "-Wpadded"
#endif

namespace assay::cuda {

struct CopyArguments {
  const void* from;
  void* to;
  std::size_t pieces;  ///< Of 16 bytes.
};

struct GatherArguments {
  const float* from;
  const int* rows;
  float* to;
  std::size_t width;
};

struct LargestArguments {
  const float* rows;
  std::int32_t* indices;
  std::size_t width;
};

/// A Rotation's steps after its first factors. Without a rotation, all is zero.
struct Transform {
  const float* tail_factors;
  int width;
  int window;
};

struct EncodeArguments {
  const float* input;
  const float* factors;        ///< For each stored column, or null.
  const std::uint32_t* order;  ///< Matrix::column_order, or null.
  std::byte* encoded;
  float* block_scales;  ///< For fp8 operands, one for each row of 128 bytes.
  float* token_scales;
  Transform transform;
  int width;
  int blocks;
  int tile;
  float norm_epsilon;  ///< Negative for no norm.
  Element operand;
  Element element;  ///< From here on, the activations' Coding and InputScale.
  Element scale;
  int group;
  int zero_points;
  int is_static;
  float static_scale;
  int static_zero_point;
};

struct Weights {
  const std::byte* data;  ///< [panel][block].
  const float* scales;    ///< For each row of each panel.
  const float* bias;      ///< Likewise.
  BlockLayout layout;
  int blocks;
  int outputs;
};

struct LookUpArguments {
  Weights weights;
  const std::int32_t* tokens;
  const float* factors;
  const std::uint32_t* order;
  float* output;
  Transform transform;
  std::size_t width;
};

enum class Store {
  kReplace,
  kAdd,
  kGate,    ///< silu(what the output holds) * the result.
  kSwiglu,  ///< silu(an even row) * the next.
};

struct ProductArguments {
  Weights weights;
  const std::byte* encoded;
  const float* block_scales;
  const float* token_scales;
  float* output;
  void* partials;      ///< For a launch that gives each slice a thread block of its own.
  unsigned* arrivals;  ///< For each tile. Zero between launches.
  std::size_t output_width;
  int tokens;
  Store store;
  int slice_blocks;  ///< Sums start anew after this many blocks, and are then added in order.
  int stages;
};

struct NewToken {
  std::byte* page;
  int position;
  int row;  ///< Of the output, or -1.
};

/// Up to 16 queries of one sequence, numbered among those of one key-value head.
struct QueryTile {
  int first;
  int count;
  std::size_t first_page;
};

struct Heads {
  HeadLayout layout;
  int query_heads;
  int kv_heads;
  int width;
  int layer;
  const float* static_scales;  ///< Of this layer's keys and then its values, or null.
};

struct StoreArguments {
  Heads heads;
  const float* qkv;
  const NewToken* tokens;
  const float* frequencies;
  const float* gains;  ///< Of this layer's queries and then its keys, or null.
  std::byte* queries;  ///< float16, padded.
  float query_epsilon;
  float key_epsilon;
  std::size_t group;
};

struct AttendArguments {
  Heads heads;
  const std::byte* queries;
  const QueryTile* tiles;
  const int* positions;  ///< For each row of the output.
  const std::byte* const* pages;
  float* partials;
  float* output;
  int tile_count;
  int pieces;  ///< 1, or else each page has a warp of its own and leaves a partial.
};

inline constexpr int kTileQueries = 16;
inline constexpr int kAttentionWarps = 4;
inline constexpr unsigned kAttentionThreads = kAttentionWarps * kWarpThreads;
inline constexpr unsigned kRowThreads = 1024;  ///< At most, for the kernels of rows.cu.

}  // namespace assay::cuda

#pragma GCC diagnostic pop
