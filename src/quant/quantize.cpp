#include "quant/quantize.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace assay {
namespace {

constexpr std::size_t kRowsPerTask = 16;
constexpr int kTopLevel = 15;

/// Half to even. Unlike std::nearbyint, this vectorizes on every processor.
float round_even(float value) {
  constexpr float kNoFractionBits = 0x1.8p23F;
  return (value + kNoFractionBits) - kNoFractionBits;
}

/// NaN if any value is.
float largest_magnitude(std::span<const float> values) {
  std::int32_t largest = 0;
  for (const float value : values) {
    largest = std::max(largest, std::bit_cast<std::int32_t>(std::abs(value)));
  }
  return std::bit_cast<float>(largest);
}

float int8_scale(std::span<const float> values) {
  return std::max(largest_magnitude(values) / 127, std::numeric_limits<float>::min());
}

using Group = std::array<float, kGroup>;

float nearest_level(float value, float base, float inverse_step) {
  return round_even(std::min(std::max((value - base) * inverse_step, 0.0F), float{kTopLevel}));
}

struct Fit {
  Grid grid{};
  float squared_error = std::numeric_limits<float>::infinity();
};

/// Assigns levels on a trial grid, then moves its base to where those levels fit best.
Fit fit_base(const Group& group, int step, float trial_base) {
  const auto spacing = static_cast<float>(step);
  float sum = 0;
  float squares = 0;
#pragma omp simd reduction(+ : sum, squares)
  for (std::size_t i = 0; i < kGroup; ++i) {  // NOLINT(modernize-loop-convert)
    const float error =
        group[i] - trial_base - spacing * nearest_level(group[i], trial_base, 1 / spacing);
    sum += error;
    squares += error * error;
  }
  const float base =
      std::clamp(round_even(trial_base + sum / kGroup), 0.0F, 255 - kTopLevel * spacing);
  const float shift = base - trial_base;
  return {{static_cast<std::uint8_t>(step), static_cast<std::uint8_t>(base)},
          squares - 2 * shift * sum + kGroup * shift * shift};
}

/// Tries three steps near the one that spans the group, each at three offsets.
Grid fit_grid(const Group& group) {
  float low = group[0];
  float high = group[0];
#pragma omp simd reduction(min : low) reduction(max : high)
  for (std::size_t i = 0; i < kGroup; ++i) {  // NOLINT(modernize-loop-convert)
    low = group[i] < low ? group[i] : low;
    high = group[i] > high ? group[i] : high;
  }
  const int spanning = std::clamp(static_cast<int>((high - low) / kTopLevel + 0.25F), 2, 16);
  Fit best;
  for (int step = spanning - 1; step <= spanning + 1; ++step) {
    for (const float offset : {-0.33F, 0.0F, 0.33F}) {
      const float trial_base = (low + high) / 2 + (offset - kTopLevel / 2.0F) * step;
      const Fit fit = fit_base(group, step, trial_base);
      if (fit.squared_error < best.squared_error) best = fit;
    }
  }
  return best.grid;
}

float quantize_int4(std::span<const float> values, std::int8_t* levels, Grid* grids) {
  const float scale = int8_scale(values);
  if (!std::isfinite(scale)) return scale;
  for (std::size_t start = 0; start < values.size(); start += kGroup) {
    Group group;
    for (std::size_t i = 0; i < kGroup; ++i) group[i] = values[start + i] / scale + 128;
    const Grid grid = grids[start / kGroup] = fit_grid(group);
    for (std::size_t i = 0; i < kGroup; ++i) {
      levels[start + i] =
          static_cast<std::int8_t>(nearest_level(group[i], grid.base, 1.0F / grid.step));
    }
  }
  return scale;
}

}  // namespace

float quantize_int8(std::span<const float> values, std::int8_t* integers) {
  const float scale = int8_scale(values);
  if (!std::isfinite(scale)) return scale;
  for (std::size_t i = 0; i < values.size(); ++i) {
    integers[i] = static_cast<std::int8_t>(round_even(values[i] / scale));
  }
  return scale;
}

Matrix quantize(const FloatMatrix& source, Format format, std::shared_ptr<const Rotation> rotation,
                WorkerPool& pool) {
  Matrix matrix{.format = format, .rows = source.rows, .columns = source.columns};
  const bool integer = is_integer(format.weights);
  const bool grouped = format.weights == Element::kInt4;
  const std::size_t width = stored_columns(format, source.columns);
  if (!integer) matrix.floats = source.bytes;
  if (format.rotated) matrix.rotation = std::move(rotation);
  matrix.integers.resize(integer ? source.rows * width : 0);
  matrix.scales.resize(source.rows);
  matrix.grids.resize(grouped ? matrix.integers.size() / kGroup : 0);

  pool.for_each(divide_up(source.rows, kRowsPerTask), [&](std::size_t task, int /*worker*/) {
    std::vector<float> values(width);
    const std::size_t end = std::min((task + 1) * kRowsPerTask, source.rows);
    for (std::size_t row = task * kRowsPerTask; row < end; ++row) {
      source.read_row(row, values);
      if (matrix.rotation) matrix.rotation->apply(Rotation::Side::kWeights, values);
      const std::size_t start = row * width;
      if (grouped) {
        matrix.scales[row] =
            quantize_int4(values, &matrix.integers[start], &matrix.grids[start / kGroup]);
      } else if (integer) {
        matrix.scales[row] = quantize_int8(values, &matrix.integers[start]);
      } else {
        matrix.scales[row] = largest_magnitude(values);  // Only for the check below.
      }
    }
  });
  source.require_finite(matrix.scales);
  if (!integer) matrix.scales.clear();
  return matrix;
}

std::vector<float> dequantize_row(const Matrix& matrix, std::size_t row) {
  std::vector<float> values(stored_columns(matrix.format, matrix.columns));
  const Element element = matrix.format.weights;
  if (!is_integer(element)) {
    FloatMatrix{{}, element, matrix.rows, matrix.columns, matrix.floats}.read_row(row, values);
    return values;
  }
  for (std::size_t column = 0; column < values.size(); ++column) {
    const std::size_t index = row * values.size() + column;
    int integer = matrix.integers[index];  // NOLINT(bugprone-signed-char-misuse)
    if (element == Element::kInt4) {
      const Grid grid = matrix.grids[index / kGroup];
      integer = grid.base + grid.step * integer - 128;
    }
    values[column] = matrix.scales[row] * static_cast<float>(integer);
  }
  return values;
}

}  // namespace assay
