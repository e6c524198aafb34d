// Vector types and element-wise helpers. Highway includes this once per ISA.

#if defined(ASSAY_BACKEND_CPU_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ASSAY_BACKEND_CPU_VECTORS_INL_H
#undef ASSAY_BACKEND_CPU_VECTORS_INL_H
#else
#define ASSAY_BACKEND_CPU_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <cstddef>

#include "backend/cpu/layout.h"
#include "base/memory.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::ScalableTag<hwy::bfloat16_t> kBf16;
inline constexpr hn::ScalableTag<std::int32_t> kI32;
inline constexpr hn::ScalableTag<std::int16_t> kI16;
inline constexpr hn::ScalableTag<std::int8_t> kI8;
inline constexpr hn::ScalableTag<std::uint16_t> kU16;
inline constexpr hn::ScalableTag<std::uint8_t> kU8;
inline constexpr hn::ScalableTag<Word> kWords;

using Floats = hn::Vec<hn::ScalableTag<float>>;
using Ints = hn::Vec<hn::ScalableTag<std::int32_t>>;
using Words = hn::Vec<hn::ScalableTag<Word>>;

inline constexpr std::size_t kLanes = hn::MaxLanes(kF32);
inline constexpr std::size_t kVectorBytes = kLanes * sizeof(float);
inline constexpr std::size_t kPanelWidth = 2 * kLanes;

/// 24 sums fill AVX-512's 32 registers. The other ISAs have fewer, or need them to emulate a dot
/// product.
inline constexpr std::size_t kTileRows = kLanes == 16 ? 12 : 4;

/// Values `index` and up of an array of `count`, with zeros past its end.
HWY_INLINE Floats load_padded(const float* values, std::size_t index, std::size_t count) {
  if (HWY_LIKELY(index + kLanes <= count)) return hn::LoadU(kF32, values + index);
  return index < count ? hn::LoadN(kF32, values + index, count - index) : hn::Zero(kF32);
}

HWY_INLINE void store_clipped(Floats vector, float* values, std::size_t index, std::size_t count) {
  if (HWY_LIKELY(index + kLanes <= count)) return hn::StoreU(vector, kF32, values + index);
  if (index < count) hn::StoreN(vector, kF32, values + index, count - index);
}

template <class Vector>
HWY_INLINE void store_words(Vector vector, void* destination) {
  hn::Store(hn::BitCast(kU8, vector), kU8, static_cast<std::uint8_t*>(destination));
}

HWY_INLINE Words load_words(const void* source) {
  return hn::BitCast(kWords, hn::Load(kU8, static_cast<const std::uint8_t*>(source)));
}

/// One word of each of a panel's outputs.
struct Step {
  Words low;
  Words high;
};

HWY_INLINE void store_step(Step step, void* destination) {
  store_words(step.low, destination);
  store_words(step.high, static_cast<std::byte*>(destination) + kVectorBytes);
}

/// For words that are floats.
HWY_INLINE Step times(Step step, float factor) {
  return {hn::BitCast(kWords, hn::Mul(hn::BitCast(kF32, step.low), hn::Set(kF32, factor))),
          hn::BitCast(kWords, hn::Mul(hn::BitCast(kF32, step.high), hn::Set(kF32, factor)))};
}

HWY_INLINE void prefetch(const void* start, std::size_t bytes) {
  for (std::size_t byte = 0; byte < bytes; byte += kCacheLine) {
    __builtin_prefetch(static_cast<const std::byte*>(start) + byte);
  }
}

/// Takes the lines from whichever core read them last, which is worth 3% in decoding.
HWY_INLINE void prefetch_to_write(const void* start, std::size_t bytes) {
  for (std::size_t byte = 0; byte < bytes; byte += kCacheLine) {
    const std::byte* line = static_cast<const std::byte*>(start) + byte;
#if HWY_ARCH_X86  // The builtin needs a compiler target that Highway does not set.
    asm volatile("prefetchw (%0)" : : "r"(line));
#else
    __builtin_prefetch(line, 1);
#endif
  }
}

/// Added to a magnitude below 2^22, this leaves it rounded half to even in the sum's lowest bits.
inline constexpr float kRoundingMagic = 0x1.8p23F;

/// Cheaper than a conversion that must saturate.
HWY_INLINE Ints round_to_int(Floats value) {
  const Floats magic = hn::Set(kF32, kRoundingMagic);
  return hn::Sub(hn::BitCast(kI32, hn::Add(value, magic)), hn::BitCast(kI32, magic));
}

HWY_INLINE float sum_of_squares(const float* values, std::size_t count) {
  Floats even = hn::Zero(kF32);
  Floats odd = even;
  for (std::size_t i = 0; i < count; i += 2 * kLanes) {
    const Floats first = load_padded(values, i, count);
    const Floats second = load_padded(values, i + kLanes, count);
    even = hn::MulAdd(first, first, even);
    odd = hn::MulAdd(second, second, odd);
  }
  return hn::ReduceSum(kF32, hn::Add(even, odd));
}

HWY_INLINE float inverse_rms(const float* values, std::size_t count, float epsilon) {
  return 1 / std::sqrt(sum_of_squares(values, count) / static_cast<float>(count) + epsilon);
}

/// Polynomials for 2^x between -1/2 and 1/2, with relative errors of 4e-6 and 1e-4.
inline constexpr std::array kFineExp2{0.00958285F, 0.05590642F, 0.24024099F, 0.69312419F, 1.0F};
inline constexpr std::array kCoarseExp2{0.05500893F, 0.24221096F, 0.69328293F, 1.0F};

/// 2^x for x <= 126, and exactly 1 at 0. Zero, never subnormal, below -126.
template <auto kPolynomial = kFineExp2>
HWY_INLINE Floats exp2(Floats x) {
  // Adding this leaves round(x) + 127, the exponent field of 2^round(x), in the lowest bits.
  const Floats magic = hn::Set(kF32, kRoundingMagic + 127);
  const Floats floor = hn::Set(kF32, -127);
  // A NaN must pass, which Max() promises on x86 alone.
  x = HWY_ARCH_X86 ? hn::Max(floor, x) : hn::IfThenElse(hn::Lt(x, floor), floor, x);
  const Floats shifted = hn::Add(x, magic);
  const Floats fraction = hn::Sub(x, hn::Sub(shifted, magic));
  Floats power = hn::Set(kF32, kPolynomial[0]);
  for (std::size_t i = 1; i < kPolynomial.size(); ++i) {
    power = hn::MulAdd(power, fraction, hn::Set(kF32, kPolynomial[i]));
  }
  return hn::Mul(power, hn::BitCast(kF32, hn::ShiftLeft<23>(hn::BitCast(kWords, shifted))));
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
