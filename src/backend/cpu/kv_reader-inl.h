// A stretch's way through the cache. Highway includes this once per ISA.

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

/// Gives the tiles of a stretch its operands: the keys of each page, then the values of each.
///
/// Each operand comes with a later one to fetch. The first tile to ask for a quantized page widens
/// it for all of them.
class CacheReader {
 public:
  CacheReader(const AttentionPass& pass, Reading now, Reading next, std::byte* staging)
      : pass_(pass),
        layout_(pass.cache.layout()),
        now_(now),
        next_(next),
        pages_(now.stretch->pages.size()),
        staging_(staging),
        staging_stride_(now.stretch->first / kTileRows == (now.stretch->end - 1) / kTileRows
                            ? 0
                            : layout_.operand_bytes()) {}

  /// Another tile follows unless `last`.
  void begin_tile(bool last) { repeats_ = !last && !layout_.format; }

  const float* key_scales(std::size_t page) const { return page_of(now_, page).key_scales; }

  PageOperand keys(std::size_t page) {
    if (!layout_.format) return {page_of(now_, page).keys, {ahead_of(page)}};
    return widened(page, [&](std::byte* operand) HWY_ATTR {
      widen_keys(layout_, page_of(now_, page), pass_.static_key_scale(now_.kv_head), operand);
    });
  }

  PageOperand values(std::size_t page) {
    if (!layout_.format) return {page_of(now_, page).values, {ahead_of(pages_ + page)}};
    return widened(pages_ + page, [&](std::byte* operand) HWY_ATTR {
      widen_values(layout_, page_of(now_, page), operand);
    });
  }

 private:
  /// In operands. Every stretch has at least this many.
  static constexpr std::size_t kFetchDistance = 2;

  KvCache::Head page_of(Reading reading, std::size_t page) const {
    return pass_.cache.at(reading.stretch->pages[page], pass_.layer, reading.kv_head);
  }

  const std::byte* ahead_of(std::size_t operand) const {
    operand += kFetchDistance;
    const bool beyond = operand >= 2 * pages_;
    if (beyond) operand -= 2 * pages_;
    const Reading reading = beyond && !repeats_ ? next_ : now_;
    const std::size_t pages = reading.stretch->pages.size();
    if (operand >= pages) return page_of(reading, operand - pages).values;
    const KvCache::Head page = page_of(reading, operand);
    prefetch(page.key_scales, HeadLayout::kKeyScaleBytes);
    return page.keys;
  }

  template <class Widen>
  PageOperand widened(std::size_t operand, const Widen& widen) {
    std::byte* staged = staging_ + operand * staging_stride_;
    if (std::exchange(widened_[operand], true)) return {staged, {staged}};
    widen(staged);
    const std::size_t stride =
        divide_up(layout_.stored_bytes() * PlainPanel::kReadBytes, layout_.operand_bytes());
    return {staged, {ahead_of(operand), stride}};
  }

  const AttentionPass& pass_;
  const HeadLayout& layout_;
  Reading now_;
  Reading next_;
  std::size_t pages_;
  std::byte* staging_;
  /// Zero for a single tile, which reads each operand once: all share one place, which stays in L1.
  std::size_t staging_stride_;
  bool repeats_ = false;
  bool widened_[2 * kSpanPages]{};
};

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
