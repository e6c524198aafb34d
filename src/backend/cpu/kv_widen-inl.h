// From a quantized page to attention's operands. Highway includes this once per ISA.

#if defined(ASSAY_BACKEND_CPU_KV_WIDEN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ASSAY_BACKEND_CPU_KV_WIDEN_INL_H
#undef ASSAY_BACKEND_CPU_KV_WIDEN_INL_H
#else
#define ASSAY_BACKEND_CPU_KV_WIDEN_INL_H
#endif

#include "backend/cpu/head-inl.h"
#include "backend/cpu/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {

inline constexpr std::size_t kStepBytes = 2 * kVectorBytes;
inline constexpr std::size_t kValuePanelSteps = kPageTokens / 2;

/// Unpacks `steps` steps of a panel, and moves both pointers past them. `widen(step, codes)` finds
/// a code at the top of each half of a word, above bits that mean nothing.
template <int kBits, class Widen>
HWY_INLINE void widen_steps(const std::byte*& codes, std::size_t steps, std::byte*& operand,
                            const Widen& widen) {
  constexpr int kFields = 16 / kBits;
  for (std::size_t step = 0; step < steps; step += kFields, codes += kStepBytes) {
    const Step packed{load_words(codes), load_words(codes + kVectorBytes)};
    HWY_UNROLL(4)
    for (int field = 0; field < kFields; ++field, operand += kStepBytes) {
      const int shift = 16 - (field + 1) * kBits;
      store_step(widen(step + field, Step{hn::ShiftLeftSame(packed.low, shift),
                                          hn::ShiftLeftSame(packed.high, shift)}),
                 operand);
    }
  }
}

template <int kBits>
void widen_integer_keys(const HeadLayout& layout, KvCache::Head page, std::byte* operand) {
  const std::byte* codes = page.keys + layout.group_bytes();
  const std::int32_t* low_groups = layout.group_of.data();
  const std::int32_t* high_groups = low_groups + layout.width / 2;
  const auto scaled = [](Words code, auto ratio) HWY_ATTR {
    const auto fraction = hn::And(hn::BitCast(kI16, code), hn::Set(kI16, -(1 << (16 - kBits))));
    return hn::BitCast(kWords, hn::MulFixedPoint15(fraction, ratio));
  };
  for (std::size_t slot = 0; slot < kPageTokens; slot += kPanelWidth) {
    const auto* ratios = reinterpret_cast<const std::int16_t*>(page.keys) + slot;
    widen_steps<kBits>(codes, layout.words(), operand, [&](std::size_t word, Step step) HWY_ATTR {
      const auto low = hn::Load(kI16, ratios + low_groups[word] * kPageTokens);
      const auto high = hn::Load(kI16, ratios + high_groups[word] * kPageTokens);
      return Step{scaled(step.low, hn::InterleaveWholeLower(kI16, low, high)),
                  scaled(step.high, hn::InterleaveWholeUpper(kI16, low, high))};
    });
  }
}

inline void widen_float8_keys(const HeadLayout& layout, KvCache::Head page, float static_scale,
                              std::byte* operand) {
  const std::byte* codes = page.keys;
  const auto ratios_at = [&](std::size_t slot) HWY_ATTR {
    const Floats ratios = hn::Div(hn::Set(kF32, static_scale * kFloat8Factor),
                                  hn::Load(kF32, page.key_scales + slot));
    const Words bits = hn::BitCast(kWords, ratios);  // Each serves both halves of a word.
    return Step{hn::InterleaveWholeLower(kWords, bits, bits),
                hn::InterleaveWholeUpper(kWords, bits, bits)};
  };
  const auto product = [](Words level, Words ratio) HWY_ATTR {
    return hn::BitCast(kU16,
                       round_to_int(hn::Mul(hn::BitCast(kF32, level), hn::BitCast(kF32, ratio))));
  };
  const auto scaled = [&](Words code, Step ratios) HWY_ATTR {
    const Step levels = widen_float8(code);
    return hn::BitCast(kWords, hn::ConcatEven(kU16, product(levels.high, ratios.high),
                                              product(levels.low, ratios.low)));
  };
  for (std::size_t slot = 0; slot < kPageTokens; slot += kPanelWidth) {
    const Step low = ratios_at(slot);
    const Step high = ratios_at(slot + kLanes);
    widen_steps<8>(codes, layout.words(), operand, [&](std::size_t /*word*/, Step step) HWY_ATTR {
      return Step{scaled(step.low, low), scaled(step.high, high)};
    });
  }
}

template <int kBits>
void widen_integer_values(const HeadLayout& layout, KvCache::Head page, std::byte* operand) {
  const std::byte* codes = page.values + layout.group_bytes();
  const std::size_t pair_bytes = layout.groups * sizeof(Word);
  // Leaves the product as bfloat16 in the high half. Ties go away from zero, which takes one add.
  const auto product = [](Words code, Words scale) HWY_ATTR {
    const Floats level = hn::ConvertTo(kF32, hn::ShiftRight<32 - kBits>(hn::BitCast(kI32, code)));
    return hn::Add(hn::BitCast(kWords, hn::Mul(level, hn::BitCast(kF32, scale))),
                   hn::Set(kWords, 0x8000));
  };
  const auto scaled = [&](Words code, Words scales) HWY_ATTR {
    const Words even = product(hn::ShiftLeft<16>(code), hn::ShiftLeft<16>(scales));
    const Words odd = product(code, hn::And(scales, hn::Set(kWords, 0xFFFF0000)));
    return hn::BitCast(
        kWords, hn::OddEven(hn::BitCast(kU16, odd), hn::BitCast(kU16, hn::ShiftRight<16>(even))));
  };
  for (std::size_t column = 0; column < 2 * layout.words(); column += kPanelWidth) {
    const GroupLanes low(layout, column);
    const GroupLanes high(layout, column + kLanes);
    widen_steps<kBits>(codes, kValuePanelSteps, operand, [&](std::size_t pair, Step step) HWY_ATTR {
      const std::byte* scales = page.values + pair * pair_bytes;
      return Step{scaled(step.low, low.spread(scales)), scaled(step.high, high.spread(scales))};
    });
  }
}

inline void widen_float8_values(const HeadLayout& layout, KvCache::Head page, std::byte* operand) {
  const std::byte* codes = page.values;
  const auto widen = [](Words code) HWY_ATTR {
    const Step levels = widen_float8(code);
    return hn::BitCast(
        kWords, hn::ConcatOdd(kU16, hn::BitCast(kU16, levels.high), hn::BitCast(kU16, levels.low)));
  };
  widen_steps<8>(codes, layout.operand_bytes() / kStepBytes, operand,
                 [&](std::size_t /*pair*/, Step step)
                     HWY_ATTR { return Step{widen(step.low), widen(step.high)}; });
}

inline void widen_keys(const HeadLayout& layout, KvCache::Head page, float static_scale,
                       std::byte* operand) {
  if (!layout.format->grouped()) return widen_float8_keys(layout, page, static_scale, operand);
  (layout.bits == 8 ? widen_integer_keys<8> : widen_integer_keys<4>)(layout, page, operand);
}

inline void widen_values(const HeadLayout& layout, KvCache::Head page, std::byte* operand) {
  if (!layout.format->grouped()) return widen_float8_values(layout, page, operand);
  (layout.bits == 8 ? widen_integer_values<8> : widen_integer_values<4>)(layout, page, operand);
}

/// What widen_values() leaves out, since it is the same for every term of a sum.
inline float common_value_scale(const AttentionPass& pass, std::size_t head) {
  return pass.scales ? pass.scales->values[head] * kFloat8Factor : 1;
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
