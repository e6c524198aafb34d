#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "checkpoint/hub_settings.h"

namespace assay {

/// How much of a hub model must be on disk, so that a model can be refused before its weights are
/// downloaded.
enum class ModelFiles { kConfig, kAllButWeights, kAll };

/// The folder for `--model_dir`: itself if it is one, otherwise that hub model's snapshot in the
/// Hugging Face cache, downloading what is missing. A cached model needs no network.
std::filesystem::path locate_model(const std::string& folder_or_name, ModelFiles files);

/// The same for a name on the hub, with settings that need not come from the environment.
std::filesystem::path fetch_model(const std::string& name, ModelFiles files,
                                  const HubSettings& settings);

/// The names of the files in a model's folder that decide what it computes, sorted.
std::set<std::string> model_files(const std::filesystem::path& folder);

/// Whether a snapshot's weights are all there: the single file, or the index and each shard.
bool has_whole_checkpoint(const std::filesystem::path& snapshot);

}  // namespace assay
