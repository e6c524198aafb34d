#pragma once

#include <optional>
#include <string>

#include "plan/cache_choice.h"
#include "plan/recipe.h"

namespace assay {

struct GpuSettings {
  double mem_fraction = 0.8;  ///< For the weights and the cache, unless its capacity is given.
  bool graphs = true;
};

/// What the flags and YAML files say, judged as far as that is possible without a model.
struct Settings {
  /// What is faulty is reported and left out.
  Settings(const ModelOptions& options, Findings& findings);

  std::optional<Platform> platform;  ///< Unset if it was refused.
  Recipe language;
  Recipe vision;
  std::optional<Element> data_type;  ///< Unset: as stored.
  CacheChoice cache;
  std::optional<int> cache_tokens;
  GpuSettings gpu;
};

/// Unset if it was refused.
std::optional<Platform> read_platform(const std::optional<std::string>& name, Faults& faults);

/// "fp16, float16, ...".
std::string data_type_names();

}  // namespace assay
