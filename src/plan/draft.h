#pragma once

#include <filesystem>
#include <optional>

#include "plan/plan.h"

namespace assay {

enum class Purpose {
  kRun,    ///< Needs weights, downloads them if it must, and needs a platform with kernels.
  kCheck,  ///< Judges what is at hand, for any platform. Its Plan is not for loading.
};

/// As much of a Plan as the options and the model's files allow.
struct Draft {
  Settings settings;
  std::optional<std::filesystem::path> folder;  ///< Set once the model's small files are in it.
  bool has_weights = false;
  /// Set if no fault came before it. It may still be too large, which is then a fault.
  std::optional<Plan> plan;
};

/// Refuses nothing: every fault goes to `findings`. No weights are downloaded once there is one.
Draft draft_plan(const ModelOptions& options, Purpose purpose, Findings& findings);

/// A Plan to load, or a refusal with every reason why not.
Plan make_plan(const ModelOptions& options);

}  // namespace assay
