#include "backend/cpu/kv_cache.h"

#include <algorithm>
#include <cstring>

namespace assay::cpu {

HeadLayout::HeadLayout(std::size_t head_width, std::optional<CacheFormat> cache_format)
    : format(cache_format),
      width(head_width),
      chunks(chunks_for(head_width)),
      bits(format ? bits_of(format->element) : 16) {
  if (!format || !format->grouped()) return;
  for (std::size_t i = 0; i < group_of.size(); ++i) {
    group_of[i] = static_cast<std::int32_t>(std::min(i, width - 1) / format->group);
  }
  groups = group_of.back() + 1;
}

std::size_t KvCache::page_bytes(const AttentionShape& shape, std::optional<CacheFormat> format) {
  return shape.layers * shape.kv_heads * HeadLayout(shape.head_width, format).head_bytes();
}

KvCache::KvCache(const AttentionShape& shape, const CacheSpec& spec)
    : layout_(shape.head_width, spec.format),
      heads_(shape.kv_heads),
      head_bytes_(layout_.head_bytes()),
      page_bytes_(page_bytes(shape, spec.format)),
      memory_(arena_.allocate(spec.pages * page_bytes_)) {}

void KvCache::copy_page(PageId from, PageId to) {
  std::memcpy(memory_ + to * page_bytes_, memory_ + from * page_bytes_, page_bytes_);
}

}  // namespace assay::cpu
