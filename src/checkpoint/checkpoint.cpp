#include "checkpoint/checkpoint.h"

#include <set>
#include <system_error>

#include "base/error.h"
#include "checkpoint/safetensors.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_without_weights(const fs::path& folder) {
  std::error_code error;
  std::map<fs::path, std::string> name_by_extension;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, error)) {
    name_by_extension[file.path().extension()] = file.path().filename();
  }
  if (error) refuse("{}: cannot read the folder: {}", folder.string(), error.message());

  const std::string problem =
      fmt::format("{}: found neither {} nor {}", folder.string(), kWeightsFile, kShardIndexFile);
  constexpr std::pair<const char*, const char*> kAdvice[] = {
      {".safetensors", "rename it if it is the whole model, or download the index of the shards"},
      {".gguf", "assay does not read GGUF: use the safetensors model that it was made from"},
      {".bin", "assay does not read pickled weights: save them with transformers' save_pretrained"},
  };
  for (const auto& [extension, advice] : kAdvice) {
    if (const auto file = name_by_extension.find(extension); file != name_by_extension.end()) {
      refuse("{}, only {}; {}", problem, file->second, advice);
    }
  }
  refuse("{}; give the folder that holds the model's weights", problem);
}

}  // namespace

Checkpoint::Checkpoint(const fs::path& folder) {
  std::error_code unreadable;  // Reported with the folder's listing.
  if (exists(symlink_status(folder / kWeightsFile, unreadable))) {
    tensors_ = map_file(folder / kWeightsFile);
  } else if (exists(symlink_status(folder / kShardIndexFile, unreadable))) {
    map_shards(folder / kShardIndexFile);
  } else {
    refuse_without_weights(folder);
  }
}

Checkpoint::Tensors Checkpoint::map_file(const fs::path& path) {
  return parse_safetensors(files_.emplace_back(path).bytes(), path.string());
}

void Checkpoint::map_shards(const fs::path& index) {
  const std::map<std::string, std::string> shard_of = read_shard_index(index);
  std::set<std::string> shards;
  for (const auto& [name, shard] : shard_of) shards.insert(shard);

  for (const std::string& shard : shards) {
    const fs::path path = index.parent_path() / shard;
    if (std::error_code error; !exists(path, error) && !error) {
      refuse("{}: the shard {} is missing; download it to the same folder", index.string(), shard);
    }
    Tensors tensors = map_file(path);
    for (const auto& [name, tensor] : tensors) {
      const auto listed = shard_of.find(name);
      if (listed != shard_of.end() && listed->second == shard) continue;
      refuse("{}: tensor '{}' is in {}, but the index {}; download the model again", index.string(),
             name, shard, listed == shard_of.end() ? "omits it" : "puts it in " + listed->second);
    }
    tensors_.merge(tensors);
  }
  for (const auto& [name, shard] : shard_of) {
    if (!tensors_.contains(name)) {
      refuse("{}: tensor '{}' is not in {}, where the index puts it; download the model again",
             index.string(), name, shard);
    }
  }
}

}  // namespace assay
