#include "quant/element.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstdint>
#include <limits>

#include "quant/levels.h"

namespace assay::testing {
namespace {

using enum Element;
using ::testing::ElementsAre;
using ::testing::IsNan;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <class Code>
std::vector<float> widened(Element element, const std::vector<Code>& codes) {
  std::vector<float> values(codes.size());
  widen(element, std::as_bytes(std::span(codes)).data(), values);
  return values;
}

float value_of(Element element, int code) {
  return widened<std::uint16_t>(element, {static_cast<std::uint16_t>(code)})[0];
}

TEST(Element, WidensExactly) {
  EXPECT_THAT(widened<std::uint16_t>(kFloat16, {0x3C00, 0xC000, 0x7BFF, 1, 0x03FF, 0xFC00, 0x7C01}),
              ElementsAre(1, -2, 65504, 0x1p-24F, 0x3FFp-24F, -kInfinity, IsNan()));
  EXPECT_THAT(widened<std::uint8_t>(kFloat8, {0x38, 0xFE, 1, 7, 8, 0x7F, 0xFF}),
              ElementsAre(1, -448, 0x1p-9F, 0x7p-9F, 0x1p-6F, IsNan(), IsNan()));
  EXPECT_THAT(widened<std::uint8_t>(kFloat4, {0, 1, 2, 3, 4, 5, 6, 7, 10}),
              ElementsAre(0, 0.5, 1, 1.5, 2, 3, 4, 6, -1));
  EXPECT_THAT(widened<std::uint8_t>(kPowerOfTwo, {127, 120}), ElementsAre(1, 0x1p-7F));
}

TEST(Element, RoundsToTheNearestCodeAndTiesToTheEvenOne) {
  const std::vector<std::pair<Element, int>> highest_codes{{kFloat16, 0x7BFF}, {kBFloat16, 0x7F7F},
                                                           {kFloat8, 0x7E},    {kFloat4, 7},
                                                           {kInt8, 127},       {kInt4, 7}};
  for (const auto& [element, highest] : highest_codes) {
    for (int code = 0; code < highest; ++code) {
      const float low = value_of(element, code);
      const float high = value_of(element, code + 1);
      const float middle = low + (high - low) / 2;
      for (const auto& [value, nearest] : {std::pair{low, low},
                                           {std::nextafter(middle, low), low},
                                           {middle, code % 2 == 0 ? low : high},
                                           {std::nextafter(middle, high), high}}) {
        for (const float sign : {1, -1}) {
          ASSERT_EQ(rounded(element, sign * value), sign * nearest) << name_of(element);
          if (!is_quantized(element)) continue;
          ASSERT_EQ(levels_of(element).nearest(sign * value), sign * nearest) << name_of(element);
        }
      }
    }
  }
}

TEST(Element, QuantizedTypesSaturateAndFloatsOverflow) {
  EXPECT_EQ(rounded(kFloat8, -1e9F), -448);
  EXPECT_EQ(rounded(kFloat4, 7), 6);
  EXPECT_EQ(rounded(kInt4, -100), -8);
  EXPECT_EQ(rounded(kFloat16, 65519), 65504);
  EXPECT_EQ(rounded(kFloat16, 65520), kInfinity);
  EXPECT_EQ(rounded(kPowerOfTwo, 4), 4);
  EXPECT_EQ(rounded(kPowerOfTwo, 4.001F), 8);
}

}  // namespace
}  // namespace assay::testing
