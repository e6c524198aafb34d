#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/worker_pool.h"
#include "quant/matrix.h"

namespace assay {

/// Rounds to the nearest of `format`'s values. `rotation` is used if the format is rotated.
/// Weights that are not finite are refused.
Matrix quantize(const FloatMatrix& source, Format format, std::shared_ptr<const Rotation> rotation,
                WorkerPool& pool);

/// The values that a stored row stands for, still rotated if the format is.
std::vector<float> dequantize_row(const Matrix& matrix, std::size_t row);

/// Symmetric int8, for a row of weights or a token's activations. Returns the scale.
float quantize_int8(std::span<const float> values, std::int8_t* integers);

}  // namespace assay
