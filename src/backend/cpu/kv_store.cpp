#include "backend/cpu/kv_store.h"

#include <algorithm>
#include <limits>

#include "quant/scale.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kv_store.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/head-inl.h"
#include "backend/cpu/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {
namespace {

/// A number for each dimension or group of a head, with room to load a vector from any of them.
template <class T>
struct PerDimension {
  HWY_ALIGN T at[kMaxWidth + kLanes];
};

/// Half to even, in the low half of each lane.
HWY_INLINE Ints bfloat16_bits(Floats values) {
  const hn::Rebind<hwy::bfloat16_t, hn::ScalableTag<float>> narrow;
  const hn::RebindToUnsigned<decltype(narrow)> narrow_bits;
  return hn::PromoteTo(kI32, hn::BitCast(narrow_bits, hn::DemoteTo(narrow, values)));
}

/// For numbers that fp8 holds.
HWY_INLINE Ints float8_bits(Floats values) {
  const Floats magnitude = hn::Abs(values);
  const Ints subnormal = round_to_int(hn::Mul(magnitude, hn::Set(kF32, 0x1p9F)));
  const Ints normal =
      hn::Sub(hn::ShiftRight<20>(hn::BitCast(kI32, magnitude)), hn::Set(kI32, (127 - 7) << 3));
  const auto is_subnormal = hn::RebindMask(kI32, hn::Lt(magnitude, hn::Set(kF32, 0x1p-6F)));
  return hn::OrAnd(hn::IfThenElse(is_subnormal, subnormal, normal),
                   hn::ShiftRight<24>(hn::BitCast(kI32, values)), hn::Set(kI32, 0x80));
}

/// Replaces what is not finite by zero, and tells whether all was.
HWY_INLINE bool copy_finite(const float* values, std::size_t count, float* copy) {
  bool all_finite = true;
  for (std::size_t i = 0; i < count; i += kLanes) {
    const Floats raw = load_padded(values, i, count);
    const auto is_finite = hn::Lt(hn::Abs(raw), hn::Set(kF32, 1e38F));
    all_finite &= hn::AllTrue(kF32, is_finite);
    hn::Store(hn::IfThenElseZero(is_finite, raw), kF32, copy + i);
  }
  return all_finite;
}

/// Writes one position of one head, as kv_cache.h lays it out. Leaves the others' bits alone.
class SlotWriter {
 public:
  SlotWriter(const HeadLayout& layout, KvCache::Head page, std::size_t slot)
      : layout_(layout), page_(page), slot_(slot) {}

  /// Returns the scale of the key's operand.
  float write_key(const TurnedHead& key, float static_scale) {
    HWY_ALIGN Word words[kMaxWidth / 2];
    if (!layout_.format) {
      key.round_to_words(words);
      put_key_words(words, layout_.words());
      return key.scale();
    }
    PerDimension<float> head;
    key.copy_to(head.at);
    float scale = 0;
    if (!layout_.format->grouped()) {
      code_static(head.at, static_scale);
      scale = static_scale * int16_scale(head.at, layout_.width);
    } else {
      code_groups(head.at);
      // Codes cut toward zero make no key longer, but a ratio is up to 8/7 of its largest value.
      scale = 1.25F * key.scale();
      put_key_ratios(scale);
    }
    put_key_words(words, pack_key(words));
    return scale;
  }

  /// Overwrites `value`, which is padded.
  void write_value(float* value, float static_scale) {
    if (!layout_.format) {
      for (std::size_t i = 0; i < layout_.width; i += kLanes) {
        hn::Store(bfloat16_bits(hn::Load(kF32, value + i)), kI32, codes_.at + i);
      }
    } else if (!layout_.format->grouped()) {
      code_static(value, static_scale);
    } else {
      code_groups(value);
      put_value_scales();
    }
    put_value_codes();
  }

 private:
  /// Leaves in `head` the numbers that the codes stand for, before the scale.
  void code_static(float* head, float scale) {
    for (std::size_t i = 0; i < layout_.width; i += kLanes) {
      const Floats quotient = hn::Div(load_padded(head, i, layout_.width), hn::Set(kF32, scale));
      const Floats level = nearest(levels_of(Element::kFloat8), quotient);
      hn::Store(level, kF32, head + i);
      hn::Store(float8_bits(level), kI32, codes_.at + i);
    }
  }

  void code_groups(const float* head) {
    const std::size_t width = layout_.width;
    const std::size_t size = layout_.format->group;
    for (std::size_t group = 0; group < layout_.groups; ++group) {
      const std::size_t count = std::min(size, width - group * size);
      Floats largest = hn::Zero(kF32);
      for (std::size_t i = 0; i < count; i += kLanes) {
        largest = hn::Max(largest, hn::Abs(load_padded(head + group * size, i, count)));
      }
      scales_.at[group] = hn::ReduceMax(kF32, largest);
    }
    const Floats top = hn::Set(kF32, levels_of(layout_.format->element).highest);
    for (std::size_t i = 0; i < layout_.groups; i += kLanes) {
      const Floats exact = hn::Div(load_padded(scales_.at, i, layout_.groups), top);
      const Ints bits = bfloat16_bits(hn::Max(exact, hn::Set(kF32, kLeastScale)));
      hn::Store(hn::BitCast(kF32, hn::ShiftLeft<16>(bits)), kF32, scales_.at + i);
    }
    // A scale is rounded by at most 2^-8 of itself, too little for a code to pass the top.
    for (std::size_t i = 0; i < width; i += kLanes) {
      const Floats scale = hn::BitCast(kF32, GroupLanes(layout_, i).spread(scales_.at));
      hn::Store(hn::ConvertTo(kI32, hn::Div(load_padded(head, i, width), scale)), kI32,
                codes_.at + i);
    }
  }

  /// Returns the number of words.
  std::size_t pack_key(Word* words) const {
    const std::size_t half = layout_.width / 2;
    const int bits = layout_.bits;
    const Words mask = hn::Set(kWords, ((1U << bits) - 1) * 0x10001);
    for (std::size_t i = 0; i < layout_.words(); i += kLanes) {
      const auto load = [&](std::size_t start) HWY_ATTR {
        return hn::LoadN(kI32, codes_.at + start + i, half - std::min(half, i));
      };
      hn::Store(hn::And(join_halves(load(0), load(half)), mask), kWords, words + i);
    }
    std::size_t count = layout_.words();
    for (int filled = bits; filled < 16; filled *= 2) {
      count /= 2;
      for (std::size_t i = 0; i < count; ++i) words[i] = words[2 * i] | words[2 * i + 1] << filled;
    }
    return count;
  }

  void put_key_words(const Word* words, std::size_t count) const {
    Word* lane = reinterpret_cast<Word*>(page_.keys + layout_.group_bytes()) +
                 slot_ / kPanelWidth * count * kPanelWidth + slot_ % kPanelWidth;
    for (std::size_t i = 0; i < count; ++i) lane[i * kPanelWidth] = words[i];
  }

  void put_key_ratios(float key_scale) const {
    const Floats factor = hn::Set(kF32, static_cast<float>(1 << (layout_.bits - 1)) / key_scale);
    PerDimension<std::int32_t> ratios;
    for (std::size_t i = 0; i < layout_.groups; i += kLanes) {
      hn::Store(round_to_int(hn::Mul(hn::Load(kF32, scales_.at + i), factor)), kI32, ratios.at + i);
    }
    auto* stored = reinterpret_cast<std::int16_t*>(page_.keys) + slot_;
    for (std::size_t i = 0; i < layout_.groups; ++i) {
      stored[i * kPageTokens] = static_cast<std::int16_t>(ratios.at[i]);
    }
  }

  void put_value_scales() const {
    auto* stored =
        reinterpret_cast<std::uint16_t*>(page_.values) + slot_ / 2 * 2 * layout_.groups + slot_ % 2;
    for (std::size_t i = 0; i < layout_.groups; ++i) {
      stored[2 * i] = std::bit_cast<Word>(scales_.at[i]) >> 16;
    }
  }

  void put_value_codes() const {
    const std::size_t bits = layout_.bits;
    const std::size_t panel_words = kPageTokens * bits / 32;
    const std::size_t pair_bit = slot_ / 2 * bits;
    const auto shift = static_cast<int>(pair_bit % 16 + slot_ % 2 * 16);
    const Words own = hn::Set(kWords, ((1U << bits) - 1) << shift);
    std::byte* codes = page_.values + layout_.group_bytes();
    for (std::size_t i = 0; i < layout_.width; i += kLanes) {
      const std::size_t word = i / kPanelWidth * panel_words + pair_bit / 16;
      std::byte* place = codes + (word * kPanelWidth + i % kPanelWidth) * sizeof(Word);
      // The first position of a word starts it afresh, and so need not wait for memory.
      const Words held = shift == 0 ? hn::Zero(kWords) : load_words(place);
      store_words(
          hn::BitwiseIfThenElse(own, hn::ShiftLeftSame(load_words(codes_.at + i), shift), held),
          place);
    }
  }

  PerDimension<std::int32_t> codes_;  ///< In the low bits.
  PerDimension<float> scales_;
  const HeadLayout& layout_;
  KvCache::Head page_;
  std::size_t slot_;
};

}  // namespace

void store_run(const AttentionPass& pass, const TokenRun& run) {
  const AttentionShape& shape = pass.shape;
  for (std::size_t token = 0; token < run.qkv.count; ++token) {
    prefetch(run.qkv[token] + shape.query_width(), 2 * shape.kv_width() * sizeof(float));
  }
  for (std::size_t head = 0; head < shape.kv_heads; ++head) {
    for (std::size_t token = 0; token < run.qkv.count; ++token) {
      const std::size_t position = run.position + token;
      const std::size_t slot = position % kPageTokens;
      const KvCache::Head page = pass.cache.at(run.pages[position / kPageTokens], pass.layer, head);
      const float* input = run.qkv[token] + shape.query_width() + head * shape.head_width;
      SlotWriter writer(pass.cache.layout(), page, slot);

      const TurnedHead key(pass, input, pass.norms ? &pass.norms->key : nullptr, position);
      const float scale = writer.write_key(key, pass.static_key_scale(head));

      // What a page's last owner left is weighted by zero, which must give zero. So stored values
      // are always finite, and the key's scale carries any fault.
      PerDimension<float> value;
      const bool finite = copy_finite(input + shape.kv_width(), shape.head_width, value.at);
      writer.write_value(value.at, pass.static_value_scale(head));
      page.key_scales[slot] =
          finite && std::isfinite(key.scale()) ? scale : std::numeric_limits<float>::quiet_NaN();
    }
  }
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace assay::cpu {

HWY_EXPORT(store_run);

void store_keys_and_values(const AttentionPass& pass, const TokenRun& run) {
  HWY_DYNAMIC_DISPATCH(store_run)(pass, run);
}

}  // namespace assay::cpu
#endif
