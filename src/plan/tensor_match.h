#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "models/architecture.h"

namespace assay {

/// The stored tensor for each of `weights`. Refuses, listing the faults, unless every weight is
/// stored in floating point with its shape and every stored tensor is used.
std::vector<const StoredTensor*> match_tensors(std::span<const WeightSpec> weights,
                                               const Checkpoint& checkpoint,
                                               const std::filesystem::path& folder);

}  // namespace assay
