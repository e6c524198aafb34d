// A block's way through the cache. Highway includes this once per ISA.

#if defined(ASSAY_BACKEND_CPU_KV_READER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ASSAY_BACKEND_CPU_KV_READER_INL_H
#undef ASSAY_BACKEND_CPU_KV_READER_INL_H
#else
#define ASSAY_BACKEND_CPU_KV_READER_INL_H
#endif

#include "backend/cpu/attention_kernels.h"
#include "backend/cpu/kv_widen-inl.h"
#include "backend/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {

/// A page's keys or values as a right operand, and what to fetch while multiplying by it.
struct PageOperand {
  const std::byte* start;
  Lookahead ahead;

  Lookahead ahead_at(std::size_t offset) const {
    return {ahead.start + offset / PlainPanel::kReadBytes * ahead.stride, ahead.stride};
  }
};

/// Gives a block's tiles the operands of each page, span by span.
///
/// The first tile to ask for a quantized page widens it for all of them. That tile also fetches a
/// span's values while it reads the keys, and the next span's keys while it reads the values.
class CacheReader {
 public:
  CacheReader(const AttentionPass& pass, const QueryBlock& block, std::byte* staging)
      : pass_(pass),
        block_(block),
        layout_(pass.cache.layout()),
        end_(block.end(pass.shape)),
        staging_(staging),
        page_stride_(block.count > kTileRows ? 2 * layout_.operand_bytes() : 0),
        fetch_stride_(
            divide_up(layout_.stored_bytes() * PlainPanel::kReadBytes, layout_.operand_bytes())) {}

  const float* key_scales(std::size_t position) const { return page_at(position).key_scales; }

  PageOperand keys(std::size_t position) {
    const KvCache::Head page = page_at(position);
    std::byte* operand = layout_.format ? staged(position) : page.keys;
    if (position < keys_read_) return {operand, {operand}};
    keys_read_ = position + kPageTokens;
    if (layout_.format) widen_keys(layout_, page, pass_.static_key_scale(block_.kv_head), operand);
    return {operand, {page.values, fetch_stride_}};
  }

  PageOperand values(std::size_t position) {
    const KvCache::Head page = page_at(position);
    std::byte* operand = layout_.format ? staged(position) + page_stride_ / 2 : page.values;
    if (position < values_read_) return {operand, {operand}};
    values_read_ = position + kPageTokens;
    if (layout_.format) widen_values(layout_, page, operand);
    if (position + kSpanTokens >= end_) return {operand, {operand}};
    const KvCache::Head next = page_at(position + kSpanTokens);
    prefetch(next.key_scales, HeadLayout::kKeyScaleBytes);
    return {operand, {next.keys, fetch_stride_}};
  }

 private:
  KvCache::Head page_at(std::size_t position) const {
    return pass_.cache.at(block_.run.pages[position / kPageTokens], pass_.layer, block_.kv_head);
  }
  std::byte* staged(std::size_t position) const {
    return staging_ + position % kSpanTokens / kPageTokens * page_stride_;
  }

  const AttentionPass& pass_;
  const QueryBlock& block_;
  const HeadLayout& layout_;
  std::size_t end_;
  std::byte* staging_;
  /// Zero for a single tile, which reads each operand once: all share one place, which stays in L1.
  std::size_t page_stride_;
  std::size_t fetch_stride_;
  std::size_t keys_read_ = 0;  ///< A position.
  std::size_t values_read_ = 0;
};

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
