#pragma once

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "quant/method.h"
#include "quant/scale.h"
#include "support/random_weights.h"

namespace assay::testing {

/// The table's formats, and the kinds that only checkpoints bring.
inline std::vector<Format> every_format(Platform platform) {
  using enum Element;
  const Coding awq{kInt4, {1, 128}, kFloat16, true};
  const Coding asymmetric{kInt8, kPerRow, kFloat32, true};
  std::vector<Format> formats{
      unquantized(kFloat32),
      unquantized(kFloat16),
      {awq, {kFloat32}},
      {awq, {kBFloat16}},
      {{kInt4, {1, 48}, kBFloat16}, {kInt8}},
      {{kInt4, {1, 32}, kBFloat16, true}, {kFloat8, {1, 48}}},
      {{kInt8, {1, 64}, kFloat16, true}, {kFloat32}},
      {{kInt8, kPerTensor}, {kInt8, kPerTensor}, true},
      {{kInt8, kPerRow, kBFloat16}, asymmetric},
      {asymmetric, {kInt8, kPerTensor, kFloat32, true}, true},
      {{kInt8}, {kInt8, {1, 32}}},
      {{kInt4}, {kInt4, kPerRow, kFloat32, true}},
      {{kFloat8, kPerTensor}, {kFloat8, kPerTensor}, true},
      {{kFloat8, {32, 64}, kBFloat16}, {kFloat32}},
      {{kFloat8, {128, 128}, kPowerOfTwo}, {kFloat8, {1, 128}, kPowerOfTwo}},
      {kNvFp4, kNvFp4, true},
      {kNvFp4, {kFloat32}},
  };
  for (const Method& method : methods()) {
    if (method.layers) formats.push_back(*method.layers);
  }
  if (platform == Platform::kCpu) return formats;

  std::erase(formats, unquantized(kFloat32));
  for (Format& format : formats) {  // As a plan does for a float16 model.
    if (format.activations.element == kFloat32) format.activations.element = kFloat16;
  }
  return formats;
}

/// Any codes, scales and zero points that the format allows, in a shuffled order of columns
/// where GPTQ could have one.
inline Matrix random_matrix(const Format& format, std::size_t rows, std::size_t columns,
                            unsigned seed, const std::shared_ptr<const Rotation>& rotation) {
  const Coding& coding = format.weights;
  if (format.rotated || !coding.quantized()) {
    WorkerPool pool(1);
    const OwnedMatrix source(normal_values(rows * columns, seed, 0.1F), columns);
    Matrix matrix = quantize(source.view(), format, pool, {.rotation = rotation});
    matrix.codes.insert(matrix.codes.end(), matrix.borrowed.begin(), matrix.borrowed.end());
    return matrix;
  }

  std::mt19937 random(seed);
  const auto code = [&] {
    const int bits = bits_of(coding.element);
    const int value = static_cast<int>(random() % (1U << bits));
    if (is_integer(coding.element)) return value - (1 << (bits - 1));
    return (value & 0x7F) == 0x7F ? 0 : value;
  };
  Matrix matrix{format, rows, columns};
  for (std::size_t i = 0; i < rows * columns; ++i) matrix.codes.push_back(std::byte(code()));
  const float typical = 0.2F / levels_of(coding.element).highest;
  if (coding.has_outer_scale()) matrix.outer_scale = typical / 0.02F;
  for (std::size_t i = 0; i < divide_up(rows, coding.block.rows) * matrix.blocks_in_row(); ++i) {
    const float scale =
        typical / matrix.outer_scale * std::uniform_real_distribution(0.2F, 2.0F)(random);
    matrix.scales.push_back(rounded(coding.scale, scale));
    if (coding.zero_points) matrix.zero_points.push_back(static_cast<std::int8_t>(code()));
  }
  // Unit normal inputs often pass this range.
  const Coding& input = format.activations;
  matrix.input = {input.has_outer_scale() ? outer_scale_for(input.element, 2)
                                          : 2 / levels_of(input.element).highest,
                  input.zero_points ? -20 : 0};
  if (coding.zero_points && !input.quantized()) {
    matrix.column_order.resize(columns);
    std::iota(matrix.column_order.begin(), matrix.column_order.end(), 0);
    std::ranges::shuffle(matrix.column_order, random);
  }
  return matrix;
}

/// The plain definition of how a token's activations are rounded. `nudge` is added to each just
/// before that, in units of their largest magnitude.
inline std::vector<float> round_activations(const Matrix& matrix, std::vector<float> values,
                                            float nudge = 0) {
  const Coding& coding = matrix.format.activations;
  const Levels levels = levels_of(coding.element);
  const float largest = largest_magnitude(values);
  nudge *= largest;
  if (!coding.quantized()) {
    for (float& value : values) value = rounded(coding.element, value + nudge);
    return values;
  }

  InputScale token{largest / levels.highest};
  if (matrix.format.static_input) {
    token = matrix.input;
  } else if (coding.grouped()) {
    token.scale = coding.has_outer_scale() ? token.scale / 448 : 1;
  } else if (coding.zero_points) {
    const float low = std::min(0.0F, std::ranges::min(values));
    token.scale =
        (std::max(0.0F, std::ranges::max(values)) - low) / (levels.highest - levels.lowest);
    token.zero_point = static_cast<int>(std::nearbyint(levels.lowest - low / token.scale));
  }
  const bool symmetric_int8 = coding.element == Element::kInt8 && !coding.zero_points;
  for (std::size_t start = 0; start < values.size(); start += coding.block.columns) {
    const auto group =
        std::span(values).subspan(start, std::min(coding.block.columns, values.size() - start));
    float scale = token.scale;
    if (coding.grouped()) {
      scale *= scale_for(coding, largest_magnitude(group), levels.highest, token.scale);
    }
    const auto zero = static_cast<float>(token.zero_point);
    for (float& value : group) {
      const float code = rounded(coding.element, (value + nudge) / scale + zero);
      value = ((symmetric_int8 ? std::max(code, -127.0F) : code) - zero) * scale;
    }
  }
  return values;
}

}  // namespace assay::testing
