#pragma once

#include <filesystem>

#include "engine/request.h"

namespace assay {

/// Reads trtllm-bench's `--sampler_options`, a YAML mapping. The result is greedy unless a key asks
/// for sampling. Refuses with every key that is unknown or wrong.
Sampling read_sampler_options(const std::filesystem::path& path);

}  // namespace assay
