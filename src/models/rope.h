#pragma once

#include <cstddef>
#include <vector>

#include "base/field.h"

namespace assay {

/// The angle per position of each pair of a head's dimensions, in float32 as transformers has it.
std::vector<float> read_rope_frequencies(const Field& config, std::size_t head_width);

}  // namespace assay
