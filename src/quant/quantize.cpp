#include "quant/quantize.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/memory.h"
#include "quant/grid.h"
#include "quant/scale.h"
#include "quant/vectorized.h"

namespace assay {
namespace {

constexpr std::size_t kRowsPerTask = 16;

/// Calls `visit(first, end, values)` for each strip of `strip` rows, with room for one row.
template <class Visit>
void for_each_strip(std::size_t rows, std::size_t strip, std::size_t width, WorkerPool& pool,
                    const Visit& visit) {
  const std::size_t task_rows = round_up(kRowsPerTask, strip);
  pool.for_each(divide_up(rows, task_rows), [&](std::size_t task, int /*worker*/) {
    AlignedVector<float> values(width);
    const std::size_t end = std::min((task + 1) * task_rows, rows);
    for (std::size_t first = task * task_rows; first < end; first += strip) {
      visit(first, std::min(first + strip, end), std::span(values));
    }
  });
}

/// Moves ties off the middle by the least possible amount. No other value changes sides.
ASSAY_VECTORIZED void break_ties(Rounding rounding, std::span<float> values) {
  if (rounding == Rounding::kEven) return;
  const std::uint32_t inward = rounding == Rounding::kTowardZero ? 1 : 0;
  for (float& value : values) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    value = std::bit_cast<float>(value == 0 ? bits : (bits - inward) | 1);
  }
}

std::span<float> block_of(std::span<float> row, std::size_t columns, std::size_t block) {
  return row.subspan(block * columns, std::min(columns, row.size() - block * columns));
}

/// Integers order magnitudes as floats do, and put NaN last.
float largest_of(std::span<const float> values, float least = 0) {
  auto largest = std::bit_cast<std::int32_t>(least);
  for (const float value : values) {
    largest = std::max(largest, std::bit_cast<std::int32_t>(std::abs(value)));
  }
  return std::bit_cast<float>(largest);
}

/// Raises each of `largest` to the magnitudes in its block of `row`.
ASSAY_VECTORIZED void cover_blocks(std::span<float> row, std::size_t columns,
                                   std::span<float> largest) {
  for (std::size_t block = 0; block < largest.size(); ++block) {
    largest[block] = largest_of(block_of(row, columns, block), largest[block]);
  }
}

ASSAY_VECTORIZED void divide_blocks(std::span<float> row, std::size_t columns, const float* scales,
                                    float outer_scale) {
  for (std::size_t block = 0; block * columns < row.size(); ++block) {
    const float scale = std::max(scales[block] * outer_scale, kLeastScale);
    for (float& value : block_of(row, columns, block)) value /= scale;
  }
}

Matrix convert(const FloatMatrix& source, const Format& format, WorkerPool& pool) {
  const Element element = format.weights.element;
  const float largest = largest_magnitude(source, pool);
  if (!std::isfinite(rounded(element, largest))) {
    refuse("tensor '{}' reaches {}, beyond the range of {}; choose another --data_type",
           source.name, largest, name_of(element));
  }
  Matrix matrix{format, source.rows, source.columns};
  if (element == source.element) {
    matrix.borrowed = source.bytes;
    return matrix;
  }
  matrix.codes.resize(source.rows * matrix.row_bytes());
  for_each_strip(source.rows, 1, source.columns, pool, [&](std::size_t row, auto, auto values) {
    source.read_row(row, values);
    narrow(element, values, &matrix.codes[row * matrix.row_bytes()]);
  });
  return matrix;
}

class Quantizer {
 public:
  Quantizer(const FloatMatrix& source, const Format& format, const QuantizeOptions& options)
      : source_(source),
        coding_(format.weights),
        rounding_(options.rounding),
        width_(stored_columns(format, source.columns)),
        matrix_{format, source.rows, source.columns} {
    const Levels levels = levels_of(format.grids ? Element::kInt8 : coding_.element);
    top_ = rounding_ == Rounding::kAway ? -levels.lowest : levels.highest;
    if (format.rotated) matrix_.rotation = options.rotation;
    matrix_.codes.resize(source.rows * width_);
    matrix_.scales.resize(divide_up(source.rows, coding_.block.rows) * matrix_.blocks_in_row());
    matrix_.grids.resize(format.grids ? matrix_.codes.size() / kGridColumns : 0);
  }

  Matrix run(float largest, WorkerPool& pool) && {
    if (coding_.has_outer_scale()) matrix_.outer_scale = outer_scale_for(coding_.element, largest);
    const bool one_scale = coding_.block == kPerTensor;
    if (one_scale) matrix_.scales[0] = scale_for(coding_, largest, top_, 1);

    const std::size_t strip = one_scale ? 1 : coding_.block.rows;
    for_each_strip(source_.rows, strip, width_, pool, [&](auto first, auto end, auto values) {
      if (!one_scale) fit_scales(first, end, values);
      for (std::size_t row = first; row < end; ++row) {
        if (one_scale || end - first > 1) read(row, values);
        encode(row, values);
      }
    });
    return std::move(matrix_);
  }

 private:
  void read(std::size_t row, std::span<float> values) const {
    source_.read_row(row, values);
    if (matrix_.rotation) matrix_.rotation->apply(Rotation::Side::kWeights, values);
  }

  /// Leaves the last row in `values`.
  void fit_scales(std::size_t first, std::size_t end, std::span<float> values) {
    const std::span scales(&matrix_.scales[matrix_.first_block(first)], matrix_.blocks_in_row());
    for (std::size_t row = first; row < end; ++row) {
      read(row, values);
      cover_blocks(values, coding_.block.columns, scales);
      source_.require_finite(scales);
    }
    for (float& scale : scales) scale = scale_for(coding_, scale, top_, matrix_.outer_scale);
  }

  void encode(std::size_t row, std::span<float> values) {
    const float* scales = &matrix_.scales[matrix_.first_block(row)];
    divide_blocks(values, coding_.block.columns, scales, matrix_.outer_scale);
    if (matrix_.format.grids) round_to_grids(values, &matrix_.grids[row * width_ / kGridColumns]);
    break_ties(rounding_, values);
    narrow(coding_.element, values, &matrix_.codes[row * width_]);
  }

  const FloatMatrix& source_;
  Coding coding_;
  Rounding rounding_;
  std::size_t width_;
  Matrix matrix_;
  float top_;
};

}  // namespace

ASSAY_VECTORIZED float largest_magnitude(std::span<const float> values) {
  return largest_of(values);
}

float largest_magnitude(const FloatMatrix& source, WorkerPool& pool) {
  std::vector<float> by_row(source.rows);
  for_each_strip(source.rows, 1, source.columns, pool, [&](std::size_t row, auto, auto values) {
    source.read_row(row, values);
    by_row[row] = largest_magnitude(values);
  });
  source.require_finite(by_row);
  return largest_magnitude(by_row);
}

Matrix quantize(const FloatMatrix& source, const Format& format, WorkerPool& pool,
                const QuantizeOptions& options) {
  if (!format.weights.quantized()) return convert(source, format, pool);
  float largest = 0;
  if (has_tensor_scale(format)) {
    largest = options.largest ? *options.largest : largest_magnitude(source, pool);
  }
  return Quantizer(source, format, options).run(largest, pool);
}

std::vector<float> dequantize_row(const Matrix& matrix, std::size_t row) {
  const Coding& coding = matrix.format.weights;
  std::vector<float> codes(stored_columns(matrix.format, matrix.columns));
  widen(coding.element, matrix.row(row).data(), codes);
  if (!coding.quantized()) return codes;

  std::vector<float> values(codes.size());
  const std::size_t first_block = matrix.first_block(row);
  for (std::size_t column = 0; column < codes.size(); ++column) {
    const std::size_t block = first_block + column / coding.block.columns;
    float code = codes[column];
    if (coding.zero_points) code -= matrix.zero_points[block];
    if (matrix.format.grids) {
      const Grid grid = matrix.grids[(row * codes.size() + column) / kGridColumns];
      code = grid.base + grid.step * (code + 8) - 128;
    }
    values[matrix.column_order.empty() ? column : matrix.column_order[column]] =
        code * matrix.scales[block] * matrix.outer_scale;
  }
  return values;
}

}  // namespace assay
