#include "quant/element.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "quant/levels.h"
#include "quant/vectorized.h"

namespace assay {
namespace {

using Bits = std::uint32_t;

Bits bits_in(float value) { return std::bit_cast<Bits>(value); }
float float_in(Bits bits) { return std::bit_cast<float>(bits); }

/// A sign, an exponent and a mantissa, with subnormal numbers.
template <int kExponent, int kMantissa>
struct SmallFloat {
  static constexpr Bits kSign = 1U << (kExponent + kMantissa);
  static constexpr int kShift = 23 - kMantissa;
  static constexpr Bits kRebias = (128U - (1U << (kExponent - 1))) << 23;
  /// Its exponent makes the lowest bit of a float32 worth one subnormal step.
  static constexpr float kSubnormalBase = std::bit_cast<float>(kRebias + ((kShift + 1) << 23));
  static constexpr float kSmallestNormal = std::bit_cast<float>(kRebias + (1U << 23));

  static float decode(Bits code) {
    const Bits field = code & (kSign - 1);
    const float magnitude = field >> kMantissa == 0
                                ? float_in(bits_in(kSubnormalBase) + field) - kSubnormalBase
                                : float_in((field << kShift) + kRebias);
    return (code & kSign) != 0 ? -magnitude : magnitude;
  }

  /// For a value within the range.
  static Bits encode(float value) {
    const float magnitude = std::abs(value);
    const Bits bits = bits_in(magnitude) - kRebias;
    const Bits field = magnitude < kSmallestNormal
                           ? bits_in(magnitude + kSubnormalBase) - bits_in(kSubnormalBase)
                           : (bits + (1U << (kShift - 1)) - 1 + (bits >> kShift & 1)) >> kShift;
    return field | (bits_in(value) >> 31) * kSign;
  }
};

float from_float32(Bits code) { return float_in(code); }
Bits to_float32(float value) { return bits_in(value); }

float from_float16(Bits code) {
  const bool finite = (code & 0x7C00) != 0x7C00;
  return finite ? SmallFloat<5, 10>::decode(code)
                : float_in((code & 0x8000) << 16 | code << 13 | 0x7F800000);
}
Bits to_float16(float value) {
  constexpr float kInfinity = 65536;  // As the next number after the largest.
  return std::isnan(value) ? 0x7E00
                           : SmallFloat<5, 10>::encode(std::clamp(value, -kInfinity, kInfinity));
}

float from_bfloat16(Bits code) { return float_in(code << 16); }
Bits to_bfloat16(float value) {
  const Bits bits = bits_in(value);
  return std::isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

template <Element kElement>
float saturated(float value) {
  return std::min(std::max(value, levels_of(kElement).lowest), levels_of(kElement).highest);
}

float from_float8(Bits code) {
  return (code & 0x7F) == 0x7F ? std::numeric_limits<float>::quiet_NaN()
                               : SmallFloat<4, 3>::decode(code);
}
Bits to_float8(float value) { return SmallFloat<4, 3>::encode(saturated<Element::kFloat8>(value)); }

float from_float4(Bits code) { return SmallFloat<2, 1>::decode(code); }
Bits to_float4(float value) { return SmallFloat<2, 1>::encode(saturated<Element::kFloat4>(value)); }

float from_integer(Bits code) { return static_cast<std::int8_t>(code); }
template <Element kElement>
Bits to_integer(float value) {
  return bits_in(saturated<kElement>(value) + 0x1.8p23F);  // The sum's low bits are the integer.
}

float from_power(Bits code) { return float_in(code << 23); }

template <class Code, float (*kDecode)(Bits)>
ASSAY_VECTORIZED void widen_all(const std::byte* source, std::span<float> destination) {
  for (std::size_t i = 0; i < destination.size(); ++i) {
    Code code = 0;
    std::memcpy(&code, source + i * sizeof code, sizeof code);
    destination[i] = kDecode(code);
  }
}

template <class Code, Bits (*kEncode)(float)>
ASSAY_VECTORIZED void narrow_all(std::span<const float> source, std::byte* destination) {
  for (std::size_t i = 0; i < source.size(); ++i) {
    const auto code = static_cast<Code>(kEncode(source[i]));
    std::memcpy(destination + i * sizeof code, &code, sizeof code);
  }
}

struct Traits {
  std::string_view name;
  void (*widen)(const std::byte*, std::span<float>);
  void (*narrow)(std::span<const float>, std::byte*);
};

template <class Code, float (*kDecode)(Bits), Bits (*kEncode)(float)>
constexpr Traits row(std::string_view name) {
  return {name, widen_all<Code, kDecode>, narrow_all<Code, kEncode>};
}

constexpr std::array kTraits{
    row<std::uint32_t, from_float32, to_float32>("float32"),
    row<std::uint16_t, from_float16, to_float16>("float16"),
    row<std::uint16_t, from_bfloat16, to_bfloat16>("bfloat16"),
    row<std::uint8_t, from_float8, to_float8>("fp8"),
    row<std::uint8_t, from_float4, to_float4>("fp4"),
    row<std::uint8_t, from_integer, to_integer<Element::kInt8>>("int8"),
    row<std::uint8_t, from_integer, to_integer<Element::kInt4>>("int4"),
    row<std::uint8_t, from_power, exponent_above>("ue8m0"),
};

const Traits& traits_of(Element element) { return kTraits[static_cast<int>(element)]; }

}  // namespace

std::string_view name_of(Element element) { return traits_of(element).name; }

void widen(Element element, const std::byte* source, std::span<float> destination) {
  traits_of(element).widen(source, destination);
}

void narrow(Element element, std::span<const float> source, std::byte* destination) {
  traits_of(element).narrow(source, destination);
}

float rounded(Element element, float value) {
  std::array<std::byte, sizeof value> code{};
  narrow(element, {&value, 1}, code.data());
  widen(element, code.data(), {&value, 1});
  return value;
}

}  // namespace assay
