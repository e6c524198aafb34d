#include "quant/balance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/memory.h"
#include "quant/quantize.h"
#include "quant/vectorized.h"

namespace assay {
namespace {

// Fixed, so that the sums do not depend on the number of threads.
constexpr std::size_t kStrips = 16;

/// Calls `visit(strip, row, values)` for each row, in order within a strip.
template <class Visit>
void for_each_row(const FloatMatrix& matrix, WorkerPool& pool, const Visit& visit) {
  pool.for_each(kStrips, [&](std::size_t strip, int /*worker*/) {
    AlignedVector<float> values(matrix.columns);
    const std::size_t end = matrix.rows * (strip + 1) / kStrips;
    for (std::size_t row = matrix.rows * strip / kStrips; row < end; ++row) {
      matrix.read_row(row, values);
      visit(strip, row, values);
    }
  });
}

ASSAY_VECTORIZED void add_squares(std::span<const float> values, float* sums) {
  for (std::size_t i = 0; i < values.size(); ++i) sums[i] += values[i] * values[i];
}

std::vector<float> column_norms(std::span<const FloatMatrix> matrices, WorkerPool& pool) {
  const std::size_t columns = matrices.front().columns;
  std::vector<float> squares(kStrips * columns);
  for (const FloatMatrix& matrix : matrices) {
    for_each_row(matrix, pool, [&](std::size_t strip, std::size_t, std::span<const float> values) {
      add_squares(values, &squares[strip * columns]);
    });
    matrix.require_finite(squares);
  }
  std::vector<float> norms(columns);
  for (std::size_t i = 0; i < squares.size(); ++i) norms[i % columns] += squares[i];
  for (float& norm : norms) norm = std::sqrt(norm);
  return norms;
}

/// Magnitudes relative to their mean, with a floor: an estimate near zero is not to be trusted.
std::vector<float> profile(std::span<const float> magnitudes) {
  constexpr float kFloor = 0.05F;
  std::vector<float> relative(magnitudes.size());
  std::ranges::transform(magnitudes, relative.begin(), [](float value) { return std::abs(value); });
  const double mean = std::accumulate(relative.begin(), relative.end(), 0.0) / relative.size();
  for (float& value : relative) value = kFloor + (mean > 0 ? value / mean : 0);
  return relative;
}

float output_magnitude(std::span<const float> row, std::span<const float> input_magnitudes) {
  float squares = 0;
#pragma omp simd reduction(+ : squares)
  for (std::size_t i = 0; i < row.size(); ++i) {
    const float term = row[i] * input_magnitudes[i];
    squares += term * term;
  }
  return std::sqrt(squares);
}

}  // namespace

std::vector<float> balance(std::span<const FloatMatrix> matrices,
                           std::span<const float> input_magnitudes, WorkerPool& pool) {
  std::vector<float> factors = profile(input_magnitudes);
  const std::vector<float> weights = profile(column_norms(matrices, pool));
  for (std::size_t i = 0; i < factors.size(); ++i) factors[i] = std::sqrt(factors[i] / weights[i]);
  return factors;
}

std::vector<float> output_magnitudes(const FloatMatrix& matrix,
                                     std::span<const float> input_magnitudes, WorkerPool& pool) {
  std::vector<float> magnitudes(matrix.rows);
  for_each_row(matrix, pool, [&](std::size_t, std::size_t row, std::span<const float> values) {
    magnitudes[row] = output_magnitude(values, input_magnitudes);
  });
  matrix.require_finite(magnitudes);
  return magnitudes;
}

std::vector<float> output_magnitudes(const Matrix& matrix, std::span<const float> input_magnitudes,
                                     WorkerPool& pool) {
  std::vector<float> magnitudes(matrix.rows);
  pool.for_each(matrix.rows, [&](std::size_t row, int /*worker*/) {
    magnitudes[row] = output_magnitude(dequantize_row(matrix, row), input_magnitudes);
  });
  return magnitudes;
}

}  // namespace assay
