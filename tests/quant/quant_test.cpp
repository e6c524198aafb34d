#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "base/hash.h"
#include "quant/balance.h"
#include "quant/method.h"
#include "quant/quantize.h"
#include "support/random_weights.h"
#include "support/refusal.h"

namespace assay::testing {
namespace {

using enum Element;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using Side = Rotation::Side;

constexpr std::array<std::size_t, 8> kWidths{1, 64, 100, 192, 512, 576, 960, 4864};

constexpr Format kGrids{.weights = {kInt4}, .activations = {kInt8}, .grids = true};

std::vector<float> requantized(std::string_view name, const std::vector<float>& row) {
  WorkerPool pool(1);
  const Method& method = parse_method(name);
  const OwnedMatrix source(row, row.size());
  return dequantize_row(quantize(source.view(), *method.layers, pool, {method.rounding}), 0);
}

std::vector<float> rotated(const Rotation& rotation, Side side, std::vector<float> values) {
  values.resize(rotation.width());
  rotation.apply(side, values);
  return values;
}

/// The mean squared error of quantizing unit normal values.
double noise_of(const Format& format) {
  WorkerPool pool(1);
  const std::vector<float> values = normal_values(64 * 576, 1);
  const Matrix matrix = quantize(OwnedMatrix(values, 576).view(), format, pool);
  double squares = 0;
  for (std::size_t row = 0; row < matrix.rows; ++row) {
    const std::vector<float> restored = dequantize_row(matrix, row);
    for (std::size_t i = 0; i < 576; ++i)
      squares += std::pow(restored[i] - values[row * 576 + i], 2);
  }
  return squares / static_cast<double>(values.size());
}

TEST(Rotation, KeepsDotProductsAtAnyWidthAndBalance) {
  for (const std::size_t width : kWidths) {
    const Rotation rotation(normal_values(width, 1, 0.2F, 2));
    const std::vector<float> weights = normal_values(width, 2);
    const std::vector<float> input = normal_values(width, 3);
    EXPECT_NEAR(dot(rotated(rotation, Side::kWeights, weights),
                    rotated(rotation, Side::kActivations, input)),
                dot(weights, input), 1e-5 * std::sqrt(width));
  }
}

TEST(Rotation, SpreadsAnOutlierWhereverItIs) {
  for (const std::size_t width : kWidths) {
    const Rotation rotation(std::vector<float>(width, 1));
    for (std::size_t column = 0; column < width; column += 37) {
      std::vector<float> spike(width);
      spike[column] = 1;
      // Within four deviations of noise that fills the window.
      EXPECT_THAT(rotated(rotation, Side::kActivations, spike),
                  Each(FloatNear(0, 4 / std::sqrt(rotation.window()))));
    }
  }
}

TEST(Quantize, Int8HasLightLlmsScaleAndRoundsHalfToEven) {
  EXPECT_THAT(requantized("w8a8", {-254, 1, 3, 5, 5.1F}), ElementsAre(-254, 0, 4, 4, 6));
}

TEST(Quantize, TensorRtsIntegersRoundAwayAndClipTheLargestPositiveWeight) {
  EXPECT_THAT(requantized("W8A16", {-256, 256, 1, -1, 5, 4.9F, 0}),
              ElementsAre(-256, 254, 2, -2, 6, 4, 0));
  EXPECT_THAT(requantized("W4A16", {-16, 16, 1, -5}), ElementsAre(-16, 14, 2, -6));
}

TEST(Quantize, DeepGemmsFp4HasAPowerOfTwoScaleAndRoundsTowardZero) {
  // 7 / 6 rounds up to a scale of 2.
  EXPECT_THAT(requantized("fp4fp8-b32-deepgemm", {7, -7, 1.5F, 1.51F, 3.5F, 0.5F}),
              ElementsAre(6, -6, 1, 2, 3, 0));
}

TEST(Quantize, Fp8KeepsTheLargestWeightAsItIs) {
  // LightLLM's 1e-6 would shrink it by a tenth.
  for (const char* method : {"fp8w8a8", "fp8w8a8-pt", "fp8w8a8-b128", "fp8w8a8g64"}) {
    EXPECT_THAT(requantized(method, {448 * 0x1p-17F, 19 * 0x1p-17F}),
                ElementsAre(448 * 0x1p-17F, 20 * 0x1p-17F));
  }
}

TEST(Quantize, EdgeBlocksHaveScalesOfTheirOwn) {
  WorkerPool pool(2);
  std::vector<float> values(192 * 320, 448);
  values[191 * 320 + 319] = -896;
  values[127 * 320 + 128] = 1792;
  const Format format = *parse_method("fp8w8a8-b128").layers;
  EXPECT_THAT(quantize(OwnedMatrix(values, 320).view(), format, pool).scales,
              ElementsAre(1, 4, 1, 1, 1, 2));
  EXPECT_EQ(stored_bytes(format, 16, 1024), 16 * 1024 + 8 * 4);
}

TEST(Quantize, ZerosStayZeroInEveryFormat) {
  for (const Method& method : methods()) {
    if (!method.layers || method.layers->rotated) continue;
    EXPECT_THAT(requantized(method.name, std::vector<float>(40)), Each(0)) << method.name;
  }
}

TEST(Quantize, RefusesAWeightBeyondTheDataType) {
  WorkerPool pool(1);
  const OwnedMatrix source(std::array{1.0F, -7e4F}, 2);
  EXPECT_THAT([&] { quantize(source.view(), unquantized(kFloat16), pool); },
              refused_with("'test' reaches 70000", "float16", "--data_type"));
}

TEST(Quantize, NoiseIsNearTheLimitOfEachWidth) {
  // A row of 576 normal values peaks near 3.3, and rounding noise is a twelfth of a step squared.
  EXPECT_LT(noise_of({{kInt8}, {kInt8}}), std::pow(3.4 / 127, 2) / 12);
  // Sixteen levels from the least to the greatest of 32 values, 4.14 apart, would give this.
  EXPECT_LT(noise_of(kGrids), 0.85 * std::pow(4.14 / 15, 2) / 12);
}

TEST(Quantize, GridsStayWithinAByteAndDegenerateRowsSurvive) {
  WorkerPool pool(2);
  std::vector<float> values = normal_values(5 * 64, 1);
  std::fill_n(values.begin(), 64, 0);
  std::fill_n(values.begin() + 64, 64, -3);
  std::fill_n(values.begin() + 128, 64, 3);
  values[200] = 1e6;
  const Matrix matrix = quantize(OwnedMatrix(values, 64).view(), kGrids, pool);
  for (const Grid grid : matrix.grids) EXPECT_LE(grid.base + 15 * grid.step, 255);
  EXPECT_THAT(dequantize_row(matrix, 0), Each(0));
  EXPECT_THAT(dequantize_row(matrix, 1), Each(FloatNear(-3, 1e-6F)));
  EXPECT_THAT(dequantize_row(matrix, 2), Each(FloatNear(3, 1e-6F)));
}

// Release builds run the widest clone of each function, and sanitized builds the baseline.
TEST(Quantize, Q4HasTheSameBitsAtEveryVectorWidth) {
  constexpr std::size_t kColumns = 576;  // Neither a power of two nor whole vectors of grids.
  std::mt19937 random;                   // NOLINT(bugprone-random-generator-seed)
  std::vector<float> values(64 * kColumns);
  for (float& value : values) value = static_cast<float>(random() % 2001) / 1000 - 1;
  WorkerPool pool(2);
  const auto rotation = std::make_shared<const Rotation>(std::vector<float>(kColumns, 1));
  const Matrix matrix = quantize(OwnedMatrix(values, kColumns).view(), *parse_method("q4").layers,
                                 pool, {.rotation = rotation});
  const auto digest = [](const auto& items) {
    return sha256({reinterpret_cast<const char*>(items.data()), std::span(items).size_bytes()})
        .substr(0, 8);
  };
  EXPECT_EQ(digest(matrix.codes), "5d3246e5");
  EXPECT_EQ(digest(matrix.grids), "152fb44a");
  EXPECT_EQ(digest(matrix.scales), "41a2c12e");
}

TEST(Balance, MovesHalfOfALargeInputIntoTheWeights) {
  WorkerPool pool(2);
  const OwnedMatrix ones(std::vector<float>(40 * 2, 1), 2);
  const std::vector<float> factors =
      balance(std::array{ones.view()}, std::array{-4.0F, 1.0F}, pool);
  EXPECT_NEAR(factors[0] / factors[1], 2, 0.1);
  EXPECT_THAT(output_magnitudes(ones.view(), std::array{3.0F, 4.0F}, pool), Each(5));
}

TEST(Balance, IsNeutralWhenAllIsZero) {
  WorkerPool pool(1);
  const std::vector<float> zeros(4);
  EXPECT_THAT(balance(std::array{OwnedMatrix(zeros, 4).view()}, zeros, pool), Each(1));
}

TEST(Method, NamesAndAliasesIgnoreCase) {
  EXPECT_EQ(parse_method("Q8").name, "q8");
  EXPECT_EQ(parse_method("W8A8-vLLM").name, "w8a8");
  EXPECT_EQ(parse_platform("MUSA"), Platform::kMusa);
}

TEST(Method, AnUnknownNameIsToldWhatItMayHaveMeant) {
  EXPECT_THAT([] { parse_method("INT8"); },
              refused_with("did you mean 'q8' or 'w8a8' or 'W8A16'?", method_names()));
  EXPECT_THAT([] { parse_method("w8a9"); }, refused_with("did you mean 'w8a8'?"));
  EXPECT_THAT([] { parse_method("gguf"); }, refused_with("'gguf'. Valid names: none"));
}

}  // namespace
}  // namespace assay::testing
