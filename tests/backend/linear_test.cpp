#include <gmock/gmock.h>

#include <algorithm>

#include "backend/cpu/packed_matrix.h"
#include "backend/cross_check.h"
#include "backend/cuda/formats.h"
#include "backend/formats.h"
#include "backend/host_calls.h"
#include "support/every_isa.h"
#include "support/random_weights.h"
#include "support/refusal.h"

namespace assay::testing {
namespace {

using enum Element;
using Output = LinearSpec::Output;

const std::vector<Format> kFormats = every_format(tested_platform());

/// How far a GPU may be off in each term of a sum, as a share of that term.
double term_error(const Format& format) {
  if (!on_gpu()) return 0;
  const Element operand = cuda::block_layout(format, *cuda::find_device()).operand;
  if (operand == kFloat8) return 0x1p-10;  // Its tensor cores keep 14 bits of such sums.
  // A group's scale goes into the operand, and both are rounded. One of 8 bits loses nothing.
  const auto rounding = [&](const Coding& coding) {
    if (!coding.grouped() || is_quantized(coding.scale)) return 0.0;
    return operand == kFloat16 ? 0x1p-10 : 0x1p-7;
  };
  return rounding(format.weights) + rounding(format.activations);
}

/// A value, and how far a right kernel may be from it.
struct Expected {
  double value = 0;
  double tolerance = 0;
};

/// A random layer, with the plain definition of what it computes.
class Layer {
 public:
  struct Shape {
    std::vector<Format> formats;
    std::size_t rows;
    std::size_t columns;
    Output output = Output::kConcatenate;
    bool norm_and_bias = false;
  };

  explicit Layer(const Shape& shape) : columns_(shape.columns) {
    const auto rotation = std::make_shared<Rotation>(normal_values(columns_, 1, 0.1F, 1));
    spec_.output = shape.output;
    if (shape.norm_and_bias) spec_.norm = {normal_values(columns_, 2, 0.3F, 1), 1e-2F};
    for (const Format& format : shape.formats) {
      const auto seed = static_cast<unsigned>(3 + spec_.parts.size());
      spec_.parts.push_back({random_matrix(format, shape.rows, columns_, seed, rotation),
                             normal_values(shape.norm_and_bias ? shape.rows : 0, seed)});
    }
    width_ = spec_.outputs();
  }

  std::size_t width() const { return width_; }

  std::vector<float> run(const std::vector<float>& input, int threads) const {
    WorkerPool pool(threads);
    return HostLinear(*tested_backend(pool), spec_).apply(input, kHeld);
  }

  std::vector<Expected> expect(std::span<const float> input) const {
    std::vector<Expected> results;
    for (const LinearSpec::Part& part : spec_.parts) append_product(part, input, results);
    for (std::size_t i = 0; i < width_; ++i) {
      if (spec_.output == Output::kAccumulate) results[i].value += kHeld;
      if (spec_.output != Output::kSwiglu) continue;
      const auto [gate, gate_tolerance] = results[i];
      const auto [up, up_tolerance] = results[i + width_];
      const double silu = gate / (1 + std::exp(-gate));  // Its slope stays below 1.1.
      results[i] = {silu * up, 1.1 * gate_tolerance * (std::abs(up) + up_tolerance) +
                                   std::abs(silu) * up_tolerance};
    }
    results.resize(width_);
    return results;
  }

 private:
  static constexpr float kHeld = 0.5F;

  void append_product(const LinearSpec::Part& part, std::span<const float> input,
                      std::vector<Expected>& results) const {
    const Matrix& matrix = part.matrix;
    std::vector<float> x(input.begin(), input.end());
    if (spec_.norm) {
      const double rms = std::sqrt(dot(x, x) / static_cast<double>(columns_) + spec_.norm->epsilon);
      for (std::size_t i = 0; i < columns_; ++i)
        x[i] = static_cast<float>(x[i] / rms * spec_.norm->gain[i]);
    }
    x.resize(stored_columns(matrix.format, columns_));
    if (matrix.rotation) matrix.rotation->apply(Rotation::Side::kActivations, x);
    // An activation that is all but on a tie may round either way.
    std::vector<float> doubt = round_activations(matrix, x, 1e-6F);
    std::ranges::transform(doubt, round_activations(matrix, x, -1e-6F), doubt.begin(),
                           std::minus());
    x = round_activations(matrix, x);

    const double error = term_error(matrix.format);
    for (std::size_t row = 0; row < matrix.rows; ++row) {
      const std::vector<float> weights = dequantize_row(matrix, row);
      double tolerance = 1e-6 * (1 + std::sqrt(dot(x, x) * dot(weights, weights)));  // For sums.
      for (std::size_t i = 0; i < x.size(); ++i) {
        tolerance += (doubt[i] + error * std::abs(x[i])) * std::abs(weights[i]);
      }
      results.push_back({dot(x, weights) + (part.bias.empty() ? 0 : part.bias[row]), tolerance});
    }
  }

  std::size_t columns_;
  std::size_t width_;
  LinearSpec spec_;
};

void expect_reference(const Layer::Shape& shape, std::size_t tokens) {
  SCOPED_TRACE(fmt::format("{}, {} x {}, {} tokens", describe(shape.formats[0]), shape.rows,
                           shape.columns, tokens));
  const Layer layer(shape);
  const std::vector<float> input = normal_values(tokens * shape.columns, 9);
  std::vector<Expected> expected;
  for (std::size_t token = 0; token < tokens; ++token) {
    std::ranges::copy(layer.expect(std::span(input).subspan(token * shape.columns, shape.columns)),
                      std::back_inserter(expected));
  }
  on_every_isa([&] {
    const std::vector<float> output = layer.run(input, 2);
    for (std::size_t i = 0; i < output.size(); ++i) {
      ASSERT_NEAR(output[i], expected[i].value, expected[i].tolerance) << "at " << i;
    }
  });
}

TEST(Linear, EqualsDequantizeThenMultiply) {
  for (const Format& format : kFormats) {
    // Every path through the rotation: no window, windows of 2 to 64 blocks, with and without a
    // tail.
    for (const std::size_t columns : {1, 37, 128, 300, 576, 1100, 4200}) {
      if (columns > 2000 && !format.rotated) continue;
      expect_reference({{format}, 33, columns}, columns < 500 ? 14 : 2);
    }
  }
}

TEST(Linear, TheLargestCodesOnBothSidesDoNotOverflow) {
  constexpr std::size_t kColumns = 320;
  WorkerPool pool(1);
  for (const char* method : {"w8a8", "W4A8"}) {
    const OwnedMatrix ones(std::vector<float>(2 * kColumns, 1), kColumns);
    const LinearSpec spec{.parts = {{quantize(ones.view(), *parse_method(method).layers, pool)}}};
    // Beside the largest input, pairs add up to just within 128 codes, just beyond, and to 254.
    for (const float code : {64.0F, 65.0F, 127.0F, -64.0F, -65.0F, -127.0F}) {
      std::vector<float> input(9 * kColumns, code);
      for (std::size_t token = 0; token < 9; ++token) input[token * kColumns + token] = 127;
      on_every_isa([&] {
        EXPECT_THAT(HostLinear(*tested_backend(pool), spec).apply(input),
                    ::testing::Each(::testing::FloatNear(127 + code * (kColumns - 1), 0.02F)))
            << method << ", " << code;
      });
    }
  }
}

TEST(Linear, BlocksAtTheEdgesMayBePartial) {
  const Format blocks = *parse_method("fp8w8a8-b128").layers;
  expect_reference({{blocks}, 192, 320}, 3);
  expect_reference({{blocks, blocks}, 16, 1024}, 3);
}

TEST(Linear, FusesNormBiasAndEachKindOfOutput) {
  for (const Format& format : kFormats) {
    for (const Output output : {Output::kConcatenate, Output::kAccumulate, Output::kSwiglu}) {
      expect_reference({{format, format}, 45, 100, output, true}, 13);
    }
  }
}

TEST(Linear, PartsMayDifferInFormat) {
  expect_reference({kFormats, 21, 100, Output::kConcatenate, true}, 5);
  expect_reference(
      {{*parse_method("q4").layers, *parse_method("NVFP4").layers}, 21, 100, Output::kSwiglu, true},
      5);
}

TEST(Linear, ATokensBitsDoNotDependOnItsBatchOrOnThreads) {
  constexpr std::size_t kColumns = 200;
  const std::vector<float> input = normal_values(150 * kColumns, 9);
  for (const Format& format : kFormats) {
    const Layer layer({{format, format}, 40, kColumns, Output::kSwiglu, true});
    on_every_isa([&] {
      const std::vector<float> all = layer.run(input, 3);
      for (std::size_t count = 1; count <= 14; ++count) {
        EXPECT_EQ(layer.run({input.end() - count * kColumns, input.end()}, 1),
                  std::vector(all.end() - count * layer.width(), all.end()))
            << describe(format) << ", " << count << " tokens";
      }
    });
  }
}

TEST(Linear, NorOnHowLongSumsAreSharedOut) {
  constexpr std::size_t kColumns = 1100;
  // Enough to give every multiprocessor of a GPU a tile.
  const std::size_t most = 150 + (on_gpu() ? 70 * cuda::find_device()->multiprocessors : 0);
  const std::vector<float> input = normal_values(most * kColumns, 9);
  for (const Format& format : kFormats) {
    const Layer layer({{format}, 70, kColumns, Output::kAccumulate});
    const std::vector<float> all = layer.run(input, 2);
    for (const std::size_t count : {1, 9, 33, 65, 129}) {
      EXPECT_EQ(layer.run({input.end() - count * kColumns, input.end()}, 1),
                std::vector(all.end() - count * layer.width(), all.end()))
          << describe(format) << ", " << count << " tokens";
    }
  }
}

TEST(Linear, ZeroGivesZeroAndNanIsNotHidden) {
  std::vector<float> input(2 * 70);
  input[100] = std::nanf("");
  for (const Format& format : kFormats) {
    on_every_isa([&] {
      EXPECT_THAT(Layer({{format}, 1, 70}).run(input, 1),
                  ::testing::ElementsAre(0, ::testing::IsNan()));
    });
  }
}

TEST(Linear, LookUpGivesTheWeightsBack) {
  constexpr std::size_t kColumns = 150;
  const auto rotation = std::make_shared<Rotation>(normal_values(kColumns, 2, 0.1F, 1));
  WorkerPool pool(2);
  for (const Format& format : kFormats) {
    const LinearSpec spec{RmsNorm{normal_values(kColumns, 3)},
                          {{random_matrix(format, 60, kColumns, 1, rotation)}}};
    for (const Token token : {0, 37, 59}) {
      std::vector<float> expected = dequantize_row(spec.parts[0].matrix, token);
      if (format.rotated) rotation->restore_weights(expected);
      expected.resize(kColumns);
      on_every_isa([&] {
        const std::vector<float> row = HostLinear(*tested_backend(pool), spec).look_up(token);
        const double error = on_gpu() ? (term_error(format) + 1e-6) * largest_magnitude(row) : 0;
        EXPECT_THAT(row, ::testing::Pointwise(::testing::FloatNear(error), expected))
            << describe(format);
      });
    }
  }
}

TEST(Linear, PassesTheStartUpCheckWithMoreRowsThanItTakes) {
  constexpr std::size_t kColumns = 64;
  const auto rotation = std::make_shared<Rotation>(normal_values(kColumns, 2, 0.1F, 1));
  WorkerPool pool(2);
  for (const Format& format : kFormats) {
    const LinearSpec spec{.parts = {{random_matrix(format, 450, kColumns, 1, rotation)}}};
    EXPECT_NO_THROW(cross_checked(tested_backend(pool), pool, 200)->load(spec));
  }
}

TEST(Linear, HoldsNoWidenedCopy) {
  WorkerPool pool(1);
  const auto rotation = std::make_shared<Rotation>(std::vector<float>(1024, 1));
  for (const Format& format : every_format(Platform::kCpu)) {
    const Matrix matrix = random_matrix(format, 128, 1024, 1, rotation);
    on_every_isa([&] {
      Arena arena;
      const std::size_t panels = 128 / cpu::tile_shape().panel_width;
      EXPECT_LE(cpu::pack({.parts = {{matrix}}}, arena, pool).memory.size(),
                stored_bytes(format, 128, 1024) + panels * kCacheLine)
          << describe(format);
    });
  }
}

TEST(Rows, AreGatheredAndSearchedForTheirFirstLargest) {
  constexpr std::size_t kWidth = 2500;
  std::vector<float> values(4 * kWidth, -2);
  values[2499] = values[kWidth + 2100] = values[kWidth + 1030] = -1;
  values[3 * kWidth + 7] = -INFINITY;
  WorkerPool pool(1);
  const auto backend = tested_backend(pool);
  const std::array buffers{backend->make_buffer(), backend->make_buffer()};
  const Rows all = buffers[0]->shaped(4, kWidth);
  const Rows gathered = buffers[1]->shaped(5, kWidth);
  backend->write(values, all);
  backend->gather(all, std::array{3, 1, 0, 2, 1}, gathered);
  EXPECT_THAT(backend->find_largest(gathered), ::testing::ElementsAre(-1, 1030, 2499, 0, 1030));
}

TEST(Isa, OneThatIsMissingIsRefusedWithTheChoices) {
  EXPECT_THAT([] { cpu::select_isa("mmx"); }, refused_with("'mmx'", "portable"));
}

}  // namespace
}  // namespace assay::testing
