#include "engine/logit_kernels.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/logit_kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace assay::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

constexpr Floats kFloats;
constexpr float kLowest = std::numeric_limits<float>::lowest();
constexpr float kMinExponent = -87;  // Below it exp() is subnormal, and slow.

/// Calls `visit(vector, index)` from the first value on, whatever its alignment, and fills up the
/// last vector with `padding`.
template <class Visit>
HWY_INLINE void for_each_vector(std::span<const float> values, float padding, const Visit& visit) {
  const std::size_t lanes = hn::Lanes(kFloats);
  std::size_t i = 0;
  for (; i + lanes <= values.size(); i += lanes) visit(hn::LoadU(kFloats, &values[i]), i);
  if (i < values.size()) {
    visit(hn::LoadNOr(hn::Set(kFloats, padding), kFloats, &values[i], values.size() - i), i);
  }
}

std::optional<float> finite_max(std::span<const float> values) {
  Vector max = hn::Set(kFloats, kLowest);
  Vector poison = hn::Zero(kFloats);  // x - x is 0 if x is finite, and NaN if not.
  for_each_vector(values, kLowest, [&](Vector value, std::size_t) HWY_ATTR {
    max = hn::Max(max, value);
    poison = hn::Or(poison, hn::Sub(value, value));
  });
  if (!hn::AllTrue(kFloats, hn::Eq(poison, hn::Zero(kFloats)))) return std::nullopt;
  return hn::ReduceMax(kFloats, max);
}

std::size_t find_at_least(std::span<const float> values, std::size_t from, float floor) {
  const std::size_t lanes = hn::Lanes(kFloats);
  for (; from + lanes <= values.size(); from += lanes) {
    const auto found = hn::Ge(hn::LoadU(kFloats, &values[from]), hn::Set(kFloats, floor));
    if (!hn::AllFalse(kFloats, found)) return from + hn::FindKnownFirstTrue(kFloats, found);
  }
  while (from < values.size() && values[from] < floor) ++from;
  return from;
}

void exponentiate(std::span<const float> logits, float max, float scale, float floor,
                  std::span<float> weights) {
  for_each_vector(logits, kLowest, [=](Vector logit, std::size_t i) HWY_ATTR {
    const Vector exponent = hn::Mul(hn::Sub(logit, hn::Set(kFloats, max)), hn::Set(kFloats, scale));
    const auto kept = hn::And(hn::Ge(logit, hn::Set(kFloats, floor)),
                              hn::Ge(exponent, hn::Set(kFloats, kMinExponent)));
    Vector weight = hn::Zero(kFloats);
    if (!hn::AllFalse(kFloats, kept)) {
      weight = hn::IfThenElseZero(kept, hn::Exp(kFloats, hn::IfThenElseZero(kept, exponent)));
    }
    if (i + hn::Lanes(kFloats) <= logits.size()) {
      hn::StoreU(weight, kFloats, &weights[i]);
    } else {
      hn::StoreN(weight, kFloats, &weights[i], logits.size() - i);
    }
  });
}

double sum_blocks(std::span<const float> weights, float floor, std::span<float> sums) {
  double total = 0;
  for (float& block_sum : sums) {
    const auto block = weights.first(std::min(kSumBlock, weights.size()));
    Vector sum = hn::Zero(kFloats);
    for_each_vector(block, 0, [&](Vector weight, std::size_t) HWY_ATTR {
      sum = hn::Add(sum, hn::IfThenElseZero(hn::Ge(weight, hn::Set(kFloats, floor)), weight));
    });
    block_sum = hn::ReduceSum(kFloats, sum);
    total += block_sum;
    weights = weights.subspan(block.size());
  }
  return total;
}

double weighted_gap(std::span<const float> weights, std::span<const float> first,
                    std::span<const float> second, float shift) {
  double total = 0;
  for (std::size_t start = 0; start < weights.size(); start += kSumBlock) {
    const std::size_t count = std::min(kSumBlock, weights.size() - start);
    Vector sum = hn::Zero(kFloats);
    for_each_vector(weights.subspan(start, count), 0, [&](Vector weight, std::size_t i) HWY_ATTR {
      const Vector gap = hn::Sub(hn::LoadN(kFloats, &first[start + i], count - i),
                                 hn::LoadN(kFloats, &second[start + i], count - i));
      sum = hn::MulAdd(weight, hn::Sub(gap, hn::Set(kFloats, shift)), sum);
    });
    total += hn::ReduceSum(kFloats, sum);
  }
  return total;
}

}  // namespace
}  // namespace assay::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace assay {

std::optional<float> finite_max(std::span<const float> values) {
  HWY_EXPORT_T(Table, finite_max);
  return HWY_DYNAMIC_DISPATCH_T(Table)(values);
}

std::size_t find_at_least(std::span<const float> values, std::size_t from, float floor) {
  HWY_EXPORT_T(Table, find_at_least);
  return HWY_DYNAMIC_DISPATCH_T(Table)(values, from, floor);
}

void exponentiate(std::span<const float> logits, float max, float scale, float floor,
                  std::span<float> weights) {
  HWY_EXPORT_T(Table, exponentiate);
  HWY_DYNAMIC_DISPATCH_T(Table)(logits, max, scale, floor, weights);
}

double sum_blocks(std::span<const float> weights, float floor, std::span<float> sums) {
  HWY_EXPORT_T(Table, sum_blocks);
  return HWY_DYNAMIC_DISPATCH_T(Table)(weights, floor, sums);
}

double weighted_gap(std::span<const float> weights, std::span<const float> first,
                    std::span<const float> second, float shift) {
  HWY_EXPORT_T(Table, weighted_gap);
  return HWY_DYNAMIC_DISPATCH_T(Table)(weights, first, second, shift);
}

}  // namespace assay
#endif
