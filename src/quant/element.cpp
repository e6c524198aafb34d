#include "quant/element.h"

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>

#include "base/error.h"

namespace assay {
namespace {

struct Traits {
  std::string_view name;
  int bits;
};
constexpr std::array<Traits, 5> kTraits{
    {{"float32", 32}, {"float16", 16}, {"bfloat16", 16}, {"int8", 8}, {"int4", 4}}};

float from_bfloat16(std::uint32_t bits) { return std::bit_cast<float>(bits << 16); }

float from_float16(std::uint32_t bits) {
  const std::uint32_t shifted = (bits & 0x7FFF) << 13;
  const bool finite = (bits & 0x7C00) != 0x7C00;
  // The product moves the exponent to float32's bias, for subnormal numbers too.
  const float magnitude = finite ? std::bit_cast<float>(shifted) * 0x1p112F
                                 : std::bit_cast<float>(shifted | 0x7F800000);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

template <float (*kConvert)(std::uint32_t)>
void widen_halves(const std::byte* source, std::span<float> destination) {
  for (std::size_t i = 0; i < destination.size(); ++i) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, source + i * sizeof bits, sizeof bits);
    destination[i] = kConvert(bits);
  }
}

}  // namespace

std::string_view name_of(Element element) { return kTraits[static_cast<int>(element)].name; }

int bits_of(Element element) { return kTraits[static_cast<int>(element)].bits; }

void widen(Element element, const std::byte* source, std::span<float> destination) {
  switch (element) {
    case Element::kFloat32:
      std::memcpy(destination.data(), source, destination.size_bytes());
      return;
    case Element::kFloat16:
      return widen_halves<from_float16>(source, destination);
    case Element::kBFloat16:
      return widen_halves<from_bfloat16>(source, destination);
    default:
      fail("{} is not a floating-point type", name_of(element));
  }
}

}  // namespace assay
