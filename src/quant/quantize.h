#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/worker_pool.h"
#include "quant/matrix.h"

namespace assay {

/// How weights become codes. A block's largest magnitude becomes the highest code, but for kAway.
enum class Rounding {
  kEven,        ///< Half to even.
  kTowardZero,  ///< Half toward zero, as DeepGEMM rounds FP4.
  kAway,        ///< Half away from zero, with the lowest code's magnitude as the top: TensorRT-LLM.
};

struct QuantizeOptions {
  Rounding rounding = Rounding::kEven;
  std::shared_ptr<const Rotation> rotation;  ///< Used if the format is rotated.
  /// What a per-tensor or outer scale covers, if more than this matrix: all parts of a fused one.
  std::optional<float> largest;
};

/// Whether any scale of a format covers the whole matrix.
inline bool has_tensor_scale(const Format& format) {
  return format.weights.block == kPerTensor || format.weights.has_outer_scale();
}

/// NaN if any value is.
float largest_magnitude(std::span<const float> values);

/// Weights that are not finite are refused.
float largest_magnitude(const FloatMatrix& source, WorkerPool& pool);

/// Rounds to a format without zero points. Weights that are not finite are refused.
Matrix quantize(const FloatMatrix& source, const Format& format, WorkerPool& pool,
                const QuantizeOptions& options = {});

/// The values that a stored row stands for, in the input's order, still rotated if the format is.
std::vector<float> dequantize_row(const Matrix& matrix, std::size_t row);

}  // namespace assay
