#pragma once

#include <span>

#include "quant/format.h"

namespace assay {

/// Fits a Grid to each kGridColumns of `values`, which lie in int8's range, and replaces them by
/// their int4 codes.
void round_to_grids(std::span<float> values, Grid* grids);

}  // namespace assay
