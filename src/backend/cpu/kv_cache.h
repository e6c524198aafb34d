#pragma once

#include <cstddef>
#include <cstring>

#include "backend/backend.h"
#include "backend/cpu/layout.h"
#include "base/arithmetic.h"
#include "base/memory.h"

namespace assay::cpu {

/// The paged key-value cache. For each page, layer and head it holds, as right operands (layout.h):
///   key scales  one float32 per position;
///   keys        int16, in panels of positions. A word is a pair of dimensions that RoPE turns
///               together. With its length scaled to 2^15 a key keeps about 13 bits where bfloat16
///               has 8, at the same speed, and no dot product can overflow;
///   values      bfloat16, in panels of dimensions. A word is a pair of positions.
class KvCache {
 public:
  struct Head {
    float* key_scales;
    std::byte* keys;
    std::byte* values;
  };

  /// Of a key, padded.
  static std::size_t head_chunks(const AttentionShape& shape) {
    return divide_up(shape.head_width / 2, kChunkWords);
  }
  static std::size_t page_bytes(const AttentionShape& shape) {
    return shape.layers * shape.kv_heads * head_bytes(shape);
  }

  KvCache(const AttentionShape& shape, std::size_t pages)
      : shape_(shape), memory_(arena_.allocate(pages * page_bytes(shape))) {}

  Head at(PageId page, std::size_t layer, std::size_t head) const {
    std::byte* scales = start_of(page) + (layer * shape_.kv_heads + head) * head_bytes(shape_);
    std::byte* keys = scales + kScaleBytes;
    return {reinterpret_cast<float*>(scales), keys, keys + key_bytes(shape_)};
  }

  void copy_page(PageId from, PageId to) {
    std::memcpy(start_of(to), start_of(from), page_bytes(shape_));
  }

 private:
  static constexpr std::size_t kScaleBytes = kPageTokens * sizeof(float);

  static std::size_t key_bytes(const AttentionShape& shape) {
    return kPageTokens * head_chunks(shape) * kChunkBytes;
  }
  static std::size_t head_bytes(const AttentionShape& shape) {
    return kScaleBytes + 2 * key_bytes(shape);
  }
  std::byte* start_of(PageId page) const { return memory_ + page * page_bytes(shape_); }

  AttentionShape shape_;
  Arena arena_;
  std::byte* memory_;
};

}  // namespace assay::cpu
