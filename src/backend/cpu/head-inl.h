// One head of one token, as vectors. Highway includes this once per ISA.

#if defined(ASSAY_BACKEND_CPU_HEAD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ASSAY_BACKEND_CPU_HEAD_INL_H
#undef ASSAY_BACKEND_CPU_HEAD_INL_H
#else
#define ASSAY_BACKEND_CPU_HEAD_INL_H
#endif

#include <algorithm>

#include "backend/cpu/attention_pass.h"
#include "backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {

inline constexpr std::size_t kMaxWidth = AttentionShape::kMaxHeadWidth;

/// The low 16 bits of each lane of `low` and `high`, side by side.
HWY_INLINE Words join_halves(Ints low, Ints high) {
  return hn::BitCast(kWords, hn::OrAnd(hn::ShiftLeft<16>(high), low, hn::Set(kI32, 0xFFFF)));
}

/// The scale at which a vector fits int16, and so does its dot product with another in int32.
HWY_INLINE float int16_scale(const float* values, std::size_t count) {
  constexpr float kLength = 32760;  // Rounding cannot take a value past 32767.
  // The floor lies above any value whose square underflows.
  return std::max(std::sqrt(sum_of_squares(values, count)), 1e-15F) / kLength;
}

/// A query or key after its norm and RoPE.
class TurnedHead {
 public:
  HWY_INLINE TurnedHead(const AttentionPass& pass, const float* head, const RmsNorm* norm,
                        std::size_t position)
      : half_(pass.shape.head_width / 2), padded_(round_up(half_, kChunkWords)) {
    const float* angles = pass.rope + position * 2 * half_;
    const Floats rms = hn::Set(kF32, norm ? inverse_rms(head, 2 * half_, norm->epsilon) : 1);
    const auto load = [&](std::size_t start, std::size_t i) HWY_ATTR {
      const Floats values = load_padded(head + start, i, half_);
      return norm ? hn::Mul(hn::Mul(values, rms), load_padded(&norm->gain[start], i, half_))
                  : values;
    };
    for (std::size_t i = 0; i < padded_; i += kLanes) {
      const Floats x = load(0, i);
      const Floats y = load(half_, i);
      const Floats cosine = load_padded(angles, i, half_);
      const Floats sine = load_padded(angles + half_, i, half_);
      hn::Store(hn::NegMulAdd(y, sine, hn::Mul(x, cosine)), kF32, halves_ + i);
      hn::Store(hn::MulAdd(x, sine, hn::Mul(y, cosine)), kF32, halves_ + padded_ + i);
    }
    scale_ = int16_scale(halves_, 2 * padded_);
  }

  /// Of round_to_words().
  float scale() const { return scale_; }

  /// As int16, with dimensions that turn together in one word. Padding is zero.
  HWY_INLINE void round_to_words(Word* words) const {
    const Floats inverse = hn::Set(kF32, 1 / scale_);
    const auto round = [&](std::size_t i) HWY_ATTR {
      return round_to_int(hn::Mul(hn::Load(kF32, halves_ + i), inverse));
    };
    for (std::size_t i = 0; i < padded_; i += kLanes) {
      hn::Store(join_halves(round(i), round(padded_ + i)), kWords, words + i);
    }
  }

  /// In the order of the head's dimensions, with padding up to a vector past the end.
  HWY_INLINE void copy_to(float* head) const {
    for (std::size_t side = 0; side < 2; ++side) {
      for (std::size_t i = 0; i < half_; i += kLanes) {
        hn::StoreU(hn::Load(kF32, halves_ + side * padded_ + i), kF32, head + side * half_ + i);
      }
    }
  }

 private:
  HWY_ALIGN float halves_[kMaxWidth];  ///< Each padded.
  std::size_t half_;
  std::size_t padded_;
  float scale_;
};

/// Gives each lane of a vector of dimensions the word of its group.
class GroupLanes {
 public:
  HWY_INLINE GroupLanes(const HeadLayout& layout, std::size_t dimension)
      : first_(layout.group_of[dimension]),
        lanes_(hn::Sub(hn::LoadU(kI32, &layout.group_of[dimension]), hn::Set(kI32, first_))) {}

  /// Reads up to a vector past the last group.
  HWY_INLINE Words spread(const void* groups) const {
    const auto* bytes = static_cast<const std::uint8_t*>(groups) + first_ * sizeof(Word);
    return hn::TableLookupLanes(hn::BitCast(kWords, hn::LoadU(kU8, bytes)),
                                hn::IndicesFromVec(kWords, lanes_));
  }

 private:
  std::int32_t first_;
  Ints lanes_;
};

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
