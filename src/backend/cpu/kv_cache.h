#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "backend/backend.h"
#include "backend/cpu/layout.h"
#include "base/arithmetic.h"
#include "base/memory.h"

namespace assay::cpu {

/// How a page stores one head of one layer.
///
/// Attention takes two right operands (layout.h), which an unquantized cache holds as they are:
///   keys    int16, in panels of positions, with a float32 scale for each position. A word is a
///           pair of dimensions that RoPE turns together. With its length scaled to 2^15 a key
///           keeps about 13 bits where bfloat16 has 8, at the same speed, and no dot product can
///           overflow;
///   values  bfloat16, in panels of dimensions. A word is a pair of positions.
///
/// A quantized cache holds codes in the same order, but each half of a word has those of two or
/// four consecutive words of the operand, from its lowest bits up. Groups add 16 bits each:
///   keys    [group][position], the group's scale over the key's, times 2^(bits - 1), as int16;
///   values  [pair of positions][group], a word of two bfloat16 scales.
struct HeadLayout {
  static constexpr std::size_t kKeyScaleBytes = kPageTokens * sizeof(float);

  HeadLayout(std::size_t head_width, std::optional<CacheFormat> cache_format);

  /// Of a key's operand, padded.
  static constexpr std::size_t chunks_for(std::size_t head_width) {
    return divide_up(head_width / 2, kChunkWords);
  }

  std::size_t words() const { return chunks * kChunkWords; }

  // Each of these counts a page's keys, or as many values.
  std::size_t operand_bytes() const { return kPageTokens * chunks * kChunkBytes; }
  std::size_t group_bytes() const { return kPageTokens * groups * sizeof(std::uint16_t); }
  std::size_t stored_bytes() const { return group_bytes() + operand_bytes() * bits / 16; }

  std::size_t head_bytes() const { return kKeyScaleBytes + 2 * stored_bytes(); }

  std::optional<CacheFormat> format;
  std::size_t width;
  std::size_t chunks;
  int bits;
  std::size_t groups = 0;
  /// For each dimension. Padding belongs to the last group.
  std::array<std::int32_t, AttentionShape::kMaxHeadWidth> group_of{};
};

/// The paged key-value cache.
class KvCache {
 public:
  /// Keys and values start with their groups' scales, if they have any.
  struct Head {
    float* key_scales;
    std::byte* keys;
    std::byte* values;
  };

  static std::size_t page_bytes(const AttentionShape& shape, std::optional<CacheFormat> format);

  KvCache(const AttentionShape& shape, const CacheSpec& spec);

  const HeadLayout& layout() const { return layout_; }

  Head at(PageId page, std::size_t layer, std::size_t head) const {
    std::byte* scales = memory_ + page * page_bytes_ + (layer * heads_ + head) * head_bytes_;
    std::byte* keys = scales + HeadLayout::kKeyScaleBytes;
    return {reinterpret_cast<float*>(scales), keys, keys + layout_.stored_bytes()};
  }

  void copy_page(PageId from, PageId to);

 private:
  HeadLayout layout_;
  std::size_t heads_;
  std::size_t head_bytes_;
  std::size_t page_bytes_;
  Arena arena_;
  std::byte* memory_;
};

}  // namespace assay::cpu
