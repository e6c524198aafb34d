#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "checkpoint/checkpoint.h"

namespace assay {

/// Where a folder has both, transformers reads the single file, and so does assay.
inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kShardIndexFile = "model.safetensors.index.json";

/// The tensors in one file's bytes. They must cover its data exactly, with no hole or overlap.
/// A refusal starts with `source`.
Checkpoint::Tensors parse_safetensors(std::span<const std::byte> file, std::string_view source);

/// From each tensor's name to its shard's: a plain name of a file beside the index.
std::map<std::string, std::string> read_shard_index(const std::filesystem::path& path);

}  // namespace assay
