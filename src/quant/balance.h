#pragma once

#include <span>
#include <vector>

#include "base/worker_pool.h"
#include "quant/matrix.h"

namespace assay {

/// Rounding noise in a rotated product grows with |weights| * |activations|. Moving magnitude from
/// one side to the other, column by column, makes that least when both sides have the same profile.
/// No data is needed: a column's typical activation is estimated from the weights before it.
///
/// Returns the factors for a Rotation shared by `matrices`, which read the same input.
std::vector<float> balance(std::span<const FloatMatrix> matrices,
                           std::span<const float> input_magnitudes, WorkerPool& pool);

/// The typical size of each output, for independent inputs of the given sizes.
std::vector<float> output_magnitudes(const FloatMatrix& matrix,
                                     std::span<const float> input_magnitudes, WorkerPool& pool);
std::vector<float> output_magnitudes(const Matrix& matrix, std::span<const float> input_magnitudes,
                                     WorkerPool& pool);

}  // namespace assay
