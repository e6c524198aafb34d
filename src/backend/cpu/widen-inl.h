// Narrow numbers to and from vectors of floats. Highway includes this once per ISA.

#if defined(ASSAY_BACKEND_CPU_WIDEN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ASSAY_BACKEND_CPU_WIDEN_INL_H
#undef ASSAY_BACKEND_CPU_WIDEN_INL_H
#else
#define ASSAY_BACKEND_CPU_WIDEN_INL_H
#endif

#include "backend/cpu/vectors-inl.h"
#include "quant/levels.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {

/// Levels::nearest(). It may hide a NaN.
HWY_INLINE Floats nearest(const Levels& levels, Floats value) {
  value = hn::Clamp(value, hn::Set(kF32, levels.lowest), hn::Set(kF32, levels.highest));
  const Floats power = hn::And(value, hn::BitCast(kF32, hn::Set(kWords, Levels::kExponentBits)));
  const Floats large =
      hn::Mul(hn::Max(power, hn::Set(kF32, levels.even_below / 2)), hn::Set(kF32, levels.absorber));
  return hn::Sub(hn::Add(value, large), large);
}

/// The two vectors of float32 for one of float16.
HWY_INLINE Step widen_float16(Words halves) {
  const auto values = hn::BitCast(hn::ScalableTag<hwy::float16_t>(), halves);
  return {hn::BitCast(kWords, hn::PromoteLowerTo(kF32, values)),
          hn::BitCast(kWords, hn::PromoteUpperTo(kF32, values))};
}

/// What widen_float8() leaves out: the gap between the two exponent biases.
inline constexpr float kFloat8Factor = 256;

/// The same for an fp8 in the high byte of each half, divided by kFloat8Factor. Going through
/// float16 gets subnormal codes right at no cost.
HWY_INLINE Step widen_float8(Words halves) {
  const auto shifted = hn::ShiftRight<1>(hn::BitCast(kI16, halves));
  return widen_float16(hn::And(hn::BitCast(kWords, shifted), hn::Set(kWords, 0xBF80BF80)));
}

/// Words of two bfloat16, from floats that have no more bits than that.
HWY_INLINE Step pair_bfloat16(Step first, Step second) {
  return {hn::Or(hn::ShiftRight<16>(first.low), second.low),
          hn::Or(hn::ShiftRight<16>(first.high), second.high)};
}

/// Two vectors of any type but a 4-bit one.
HWY_INLINE Step widen_step(Element element, const std::byte* source) {
  const hn::Half<decltype(kU8)> half;
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(source);
  if (element == Element::kFloat32) return {load_words(bytes), load_words(bytes + kVectorBytes)};
  const auto halves = is_quantized(element) ? hn::PromoteTo(kU16, hn::LoadU(half, bytes))
                                            : hn::BitCast(kU16, load_words(bytes));
  const auto each = [&](const auto& convert) HWY_ATTR {
    return Step{hn::BitCast(kWords, convert(hn::PromoteLowerTo(kWords, halves))),
                hn::BitCast(kWords, convert(hn::PromoteUpperTo(kWords, halves)))};
  };
  switch (element) {
    case Element::kFloat16:
      return widen_float16(hn::BitCast(kWords, halves));
    case Element::kBFloat16:
      return each([](Words code) HWY_ATTR { return hn::ShiftLeft<16>(code); });
    case Element::kPowerOfTwo:
      return each([](Words code) HWY_ATTR { return hn::ShiftLeft<23>(code); });
    case Element::kFloat8:
      return times(widen_float8(hn::BitCast(kWords, hn::ShiftLeft<8>(halves))), kFloat8Factor);
    default:
      return each([](Words code) HWY_ATTR {
        return hn::ConvertTo(kF32, hn::ShiftRight<24>(hn::BitCast(kI32, hn::ShiftLeft<24>(code))));
      });
  }
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
