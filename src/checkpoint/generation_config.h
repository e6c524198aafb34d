#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "base/token.h"

namespace assay {

/// How a model's authors ask for it to be sampled.
struct GenerationConfig {
  std::vector<Token> eos_tokens;  ///< The union of generation_config.json's and config.json's.
  std::optional<bool> do_sample;
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
};

/// generation_config.json is optional; config.json is not.
GenerationConfig read_generation_config(const std::filesystem::path& folder);

}  // namespace assay
