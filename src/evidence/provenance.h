#pragma once

#include <filesystem>
#include <string>

#include "base/field.h"
#include "plan/plan.h"

// The parts of a record that say what was measured, and with what. None names a user or a place.

namespace assay {

/// A hub name as it is; of a folder or a file, the last part of its path.
std::string public_name(const std::string& path_or_hub_name);

/// The name, size and hash of each file that decides what the model computes.
Json describe_files(const std::filesystem::path& model_folder);

/// A row for each matrix.
std::string plan_log(const Plan& plan);

/// As --quant_cfg reads it. The user's own YAML is not kept, since its comments may say anything.
std::string recipe_log(const Recipe& recipe);

Json describe_plan(const Plan& plan, const ModelOptions& options);

/// The inverse, for a replay: the options that give the same plan again.
ModelOptions plan_options(const Field& plan, std::string model_dir, std::string recipe_path);

Json describe_software();
Json describe_hardware(Platform platform, int threads);

}  // namespace assay
