#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "backend/cpu/cpu_backend.h"
#include "support/every_isa.h"

namespace assay::testing {
namespace {

using Head = std::vector<float>;

constexpr float kStaticScale = 0.5F;

/// The output for the last token of one head without RoPE. `qkv` has three heads for each token.
Head attend(CacheFormat format, const std::vector<Head>& qkv) {
  const std::size_t width = qkv.front().size();
  const std::size_t tokens = qkv.size() / 3;
  AttentionSpec spec{{1, 1, 1, width}, Head(width / 2), {}, {1, format}};
  if (!format.grouped()) spec.cache_scales = {{{kStaticScale}, {kStaticScale}}};
  std::vector<float> rows;
  for (const Head& head : qkv) rows.insert(rows.end(), head.begin(), head.end());

  WorkerPool pool(1);
  const std::array<PageId, 1> pages{0};
  Head output(width);
  cpu::make_backend(pool)->load(spec)->apply(
      0, {{}, {{0, static_cast<int>(tokens), 1, pages}}}, {rows.data(), tokens, 3 * width},
      Attention::Queries::kOutputs, {output.data(), 1, width});
  return output;
}

/// Dimension `i` of a key as the cache holds it, from its score beside a key of zeros.
float read_key(CacheFormat format, const Head& key, std::size_t i, float range) {
  const Head zeros(key.size());
  const Head ones(key.size(), 1);
  // A steep score makes the rounding of its weight negligible.
  const float unit = std::copysign(range / 64, -key[i]);
  Head query = zeros;
  query[i] = std::sqrt(static_cast<float>(key.size())) / unit;
  const float alone = attend(format, {zeros, zeros, ones})[0];
  const float shared = attend(format, {zeros, zeros, zeros, query, key, ones})[0];
  return -std::log(alone / shared - 1) * unit;
}

/// A value is then rounded to bfloat16, and a key to int16, both far finer than a code.
void expect_stored_as(CacheFormat format, const Head& head, const Head& expected) {
  const Head zeros(head.size());
  const float range = std::abs(std::ranges::max(expected, {}, [](float x) { return std::abs(x); }));
  on_every_isa([&] {
    const Head value = attend(format, {zeros, zeros, head});
    for (std::size_t i = 0; i < head.size(); ++i) {
      EXPECT_EQ(value[i], rounded(Element::kBFloat16, expected[i])) << i;
      EXPECT_NEAR(read_key(format, head, i, range), expected[i], 2e-4F * range) << i;
    }
  });
}

TEST(KvCache, Int8CutsTowardZeroUnderABFloat16Scale) {
  constexpr float kScale = 202 / 256.0F;  // 100 / 127, rounded up: the top code is out of reach.
  expect_stored_as({Element::kInt8, 4}, {127, -63.9F, 0.99F, -1.5F, 0, 0, 0, 0, 100, -50},
                   {127, -63, 0, -1, 0, 0, 0, 0, 126 * kScale, -63 * kScale});
}

TEST(KvCache, Int4CutsTowardZeroUnderABFloat16Scale) {
  constexpr float kScale = 183 / 256.0F;  // 5 / 7.
  expect_stored_as({Element::kInt4, 4}, {-7, 6.9F, 0.99F, 3.5F, 0, 0, 0, 0, -5, 2},
                   {-7, 6, 0, 3, 0, 0, 0, 0, -6 * kScale, 2 * kScale});
}

TEST(KvCache, AKeyOfOneLargeNumberFitsItsOperand) {
  expect_stored_as({Element::kInt8, 8}, {0, -127}, {0, -127});
  expect_stored_as({Element::kInt4, 8}, {7, 0}, {7, 0});
}

TEST(KvCache, Float8RoundsHalfToEvenAndSaturates) {
  constexpr CacheFormat kFormat{Element::kFloat8, CacheFormat::kStatic};
  expect_stored_as(kFormat, {1000, -1e9F, -8.5F, 9.5F, 0.3F, 0}, {224, -224, -8, 10, 0.3125F, 0});
  constexpr float kLeast = 0x1p-9F * kStaticScale;
  expect_stored_as(kFormat, {1.5F * kLeast, 0.4F * kLeast, -7.4F * kLeast, 7.6F * kLeast},
                   {2 * kLeast, 0, -7 * kLeast, 8 * kLeast});
}

TEST(KvCache, APageTakesItsCodesAndScalesAndOneFloatForEachKey) {
  const auto token_bytes = [](std::optional<CacheFormat> format) {
    return cpu::cache_page_bytes({5, 6, 3, 64}, format) / (5 * 3 * kPageTokens);
  };
  EXPECT_EQ(token_bytes({}), 4 + 2 * 128);
  EXPECT_EQ(token_bytes({{Element::kInt8, 8}}), 4 + 2 * (64 + 16));
  EXPECT_EQ(token_bytes({{Element::kInt4, 8}}), 4 + 2 * (32 + 16));
  EXPECT_EQ(token_bytes({{Element::kInt4, 128}}), 4 + 2 * (32 + 2));
  EXPECT_EQ(token_bytes({{Element::kFloat8, CacheFormat::kStatic}}), 4 + 2 * 64);
}

}  // namespace
}  // namespace assay::testing
