// Rounds a row of activations as its format says. Highway includes this once per ISA.

#if defined(ASSAY_BACKEND_CPU_ROUND_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ASSAY_BACKEND_CPU_ROUND_INL_H
#undef ASSAY_BACKEND_CPU_ROUND_INL_H
#else
#define ASSAY_BACKEND_CPU_ROUND_INL_H
#endif

#include <algorithm>
#include <bit>

#include "backend/cpu/encode.h"
#include "backend/cpu/widen-inl.h"
#include "quant/scale.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {

// A row is aligned and padded with zeros to whole vectors. Its segments lie kTileRows apart.

/// NaN if any value is: magnitudes order as their bits do, with NaN above all.
HWY_INLINE float largest_magnitude(const float* values, std::size_t count) {
  const auto magnitude = [&](std::size_t i) HWY_ATTR {
    return hn::BitCast(kI32, hn::Abs(hn::Load(kF32, values + i)));
  };
  Ints largest = hn::Zero(kI32);
  std::size_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    largest =
        hn::Max(largest, hn::Max(hn::Max(magnitude(i), magnitude(i + kLanes)),
                                 hn::Max(magnitude(i + 2 * kLanes), magnitude(i + 3 * kLanes))));
  }
  for (; i < count; i += kLanes) largest = hn::Max(largest, magnitude(i));
  return std::bit_cast<float>(hn::ReduceMax(kI32, largest));
}

template <class Change>
HWY_INLINE void change_each(float* values, std::size_t count, const Change& change) {
  for (std::size_t i = 0; i < count; i += kLanes) {
    hn::Store(change(hn::Load(kF32, values + i)), kF32, values + i);
  }
}

/// The scale of a whole token, or the outer scale of its groups. NaN if a value is not finite.
HWY_INLINE InputScale token_scale(const Encoding& encoding, const float* values) {
  const std::size_t count = encoding.padded_columns();
  const float largest = largest_magnitude(values, count);
  if (!std::isfinite(largest)) return {std::numeric_limits<float>::quiet_NaN()};
  if (encoding.static_scale) return *encoding.static_scale;
  if (!encoding.coding.zero_points) return scale_for_token(encoding.coding, -largest, largest);

  Floats least = hn::Zero(kF32);
  Floats greatest = least;
  for (std::size_t i = 0; i < count; i += kLanes) {
    least = hn::Min(least, hn::Load(kF32, values + i));
    greatest = hn::Max(greatest, hn::Load(kF32, values + i));
  }
  return scale_for_token(encoding.coding, hn::ReduceMin(kF32, least),
                         hn::ReduceMax(kF32, greatest));
}

/// Replaces the values by their codes times `factor`.
HWY_INLINE void round_to_codes(const Levels& levels, float scale, float factor, float* values,
                               std::size_t count) {
  change_each(values, count, [&](Floats value) HWY_ATTR {
    return hn::Mul(nearest(levels, hn::Div(value, hn::Set(kF32, scale))), hn::Set(kF32, factor));
  });
}

HWY_INLINE void round_groups(const Encoding& encoding, float outer_scale, float* values,
                             SegmentInput* segments) {
  const Coding coding = encoding.coding;
  const Levels levels = input_levels(coding, 0);
  const std::size_t padded = encoding.padded_columns();
  const bool later = scales_segments(coding);
  for (std::size_t start = 0, segment = 0; start < encoding.columns;) {
    const std::size_t count = std::min(coding.block.columns, padded - start);
    const float scale =
        scale_for(coding, largest_magnitude(values + start, count), levels.highest, outer_scale);
    round_to_codes(levels, scale * outer_scale, later ? 1 : scale, values + start, count);
    start += count;
    while (later && segment < encoding.segments && segment * encoding.kernel.segment < start) {
      segments[segment++ * kTileRows].scale = scale;
    }
  }
}

HWY_INLINE void sum_segments(const Encoding& encoding, const float* values,
                             SegmentInput* segments) {
  for (std::size_t segment = 0, i = 0; segment < encoding.segments; ++segment) {
    const std::size_t end = std::min(i + encoding.kernel.segment, encoding.padded_columns());
    Floats sum = hn::Zero(kF32);
    for (; i < end; i += kLanes) sum = hn::Add(sum, hn::Load(kF32, values + i));
    SegmentInput& input = segments[segment * kTileRows];
    input = {scales_segments(encoding.coding) ? input.scale : 1, hn::ReduceSum(kF32, sum)};
  }
}

/// Replaces a row by the operands of a product in floats. Returns the scale that they all lack.
HWY_INLINE float round_operands(const Encoding& encoding, float* values, SegmentInput* segments) {
  const Coding& coding = encoding.coding;
  const std::size_t padded = encoding.padded_columns();
  InputScale token;
  if (coding.quantized()) token = token_scale(encoding, values);
  if (coding.grouped()) {
    round_groups(encoding, token.scale, values, segments);
  } else if (coding.quantized()) {
    round_to_codes(input_levels(coding, token.zero_point), token.scale, 1, values, padded);
  } else if (coding.element == Element::kBFloat16) {
    change_each(values, padded, [](Floats value) HWY_ATTR {
      return hn::PromoteTo(kF32, hn::DemoteTo(hn::Half<decltype(kBf16)>(), value));
    });
  }
  sum_segments(encoding, values, segments);
  return token.scale;
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
