#include "checkpoint/hub.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cctype>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <vector>

#include "base/error.h"
#include "checkpoint/hub_cache.h"
#include "checkpoint/hub_client.h"
#include "checkpoint/layouts/quantization.h"
#include "checkpoint/safetensors.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOptionalFiles[] = {"generation_config.json", "tokenizer_config.json",
                                          "special_tokens_map.json", "chat_template.jinja"};
constexpr const char* kQuantizationFiles[] = {kModelOptFile, kGptqFile, kAwqFile};

bool is_name_part(std::string_view part) {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !part.empty() && part.size() <= 96 && is_word(part.front()) && is_word(part.back()) &&
         std::ranges::all_of(part, [&](char c) { return is_word(c) || c == '-' || c == '.'; }) &&
         !part.contains("--") && !part.contains("..");
}

/// NAME or OWNER/NAME, by the hub's rules.
bool is_hub_name(std::string_view name) {
  const std::size_t slash = name.find('/');
  return is_name_part(name.substr(0, slash)) &&
         (slash == name.npos || is_name_part(name.substr(slash + 1)));
}

std::set<std::string> shards_of(const fs::path& snapshot) {
  const auto shard_of = read_shard_index(snapshot / kShardIndexFile);
  const auto names = std::views::values(shard_of);
  return {names.begin(), names.end()};
}

/// Brings one commit of a model into the cache: the one that the cache knows, else the latest.
class Snapshot {
 public:
  Snapshot(const std::string& model, const HubSettings& settings)
      : model_(model),
        settings_(settings),
        cache_(settings.cache, model),
        commit_(cache_.main_commit()) {}

  fs::path complete(ModelFiles files) {
    require("config.json");
    // Missing one of these does no silent harm: undeclared quantized tensors are refused.
    fetch_optional(kQuantizationFiles, spdlog::level::debug);
    if (files == ModelFiles::kConfig) return folder();
    require("tokenizer.json");
    fetch_optional(kOptionalFiles, spdlog::level::warn);
    // Last, so that an interrupted download never passes for a whole model.
    if (files == ModelFiles::kAll) fetch_weights();
    return folder();
  }

 private:
  fs::path folder() const { return cache_.snapshot(*commit_); }
  bool has(const std::string& file) const { return commit_ && exists(folder() / file); }

  std::optional<RemoteFile> ask(const std::string& file, int attempts = HubClient::kAttempts) {
    if (settings_.offline) {
      refuse(
          "'{}' is not a folder, its {} is not in the cache {}, and HF_HUB_OFFLINE forbids a "
          "download",
          model_, file, settings_.cache.string());
    }
    if (!client_) client_.emplace(settings_, model_);
    std::optional<RemoteFile> remote = client_->find(commit_, file, attempts);
    if (!remote && commit_) cache_.record_absent(*commit_, file);
    return remote;
  }

  void download(const RemoteFile& file) {
    cache_.add(file.commit, file.name, file.blob,
               [&](PartialBlob& partial) { client_->download(file, partial); });
    if (!commit_) cache_.set_main_commit(commit_.emplace(file.commit));
  }

  /// False if the model has no such file.
  bool fetch(const std::string& file) {
    if (has(file)) return true;
    const std::optional<RemoteFile> remote = ask(file);
    if (remote) download(*remote);
    return remote.has_value();
  }

  void require(const std::string& file) {
    if (!fetch(file)) refuse("{}: the model has no {}, which assay needs", model_, file);
  }

  void fetch_optional(std::span<const char* const> files, spdlog::level::level_enum if_unknown) {
    std::vector<std::string> doubtful;
    for (const std::string file : files) {
      if (has(file)) continue;
      const std::optional<bool> on_hub = cache_.is_on_hub(*commit_, file);
      if (!on_hub && (settings_.offline || has_whole_checkpoint(folder()))) {
        doubtful.push_back(file);
      } else if (on_hub.value_or(true)) {
        fetch(file);
      }
    }
    settle(doubtful, if_unknown);
  }

  /// Another program may have cached a whole model without noting which files it does not have.
  /// Such a model must start without the hub too.
  void settle(const std::vector<std::string>& files, spdlog::level::level_enum if_unknown) {
    if (files.empty()) return;
    std::vector<RemoteFile> found;
    try {
      for (const std::string& file : files) {
        if (no_answer_) break;
        if (auto remote = ask(file, /*attempts=*/1)) found.push_back(*std::move(remote));
      }
    } catch (const std::runtime_error& error) {
      no_answer_ = settings_.offline ? "offline" : error.what();
    }
    if (no_answer_) {
      spdlog::log(if_unknown, "using the cached {} without knowing whether it also has {} ({})",
                  model_, fmt::join(files, ", "), *no_answer_);
    }
    for (const RemoteFile& file : found) download(file);
  }

  void fetch_weights() {
    if (has(kWeightsFile) || (!has(kShardIndexFile) && fetch(kWeightsFile))) return;
    if (!fetch(kShardIndexFile)) {
      refuse(
          "{}: the model has neither {} nor {}; assay does not read .bin or .gguf weights, so "
          "choose a safetensors copy of it",
          model_, kWeightsFile, kShardIndexFile);
    }
    for (const std::string& shard : shards_of(folder())) require(shard);
  }

  const std::string& model_;
  const HubSettings& settings_;
  HubCache cache_;
  std::optional<std::string> commit_;
  std::optional<std::string> no_answer_;  ///< Why a question that could go unanswered did.
  std::optional<HubClient> client_;  ///< Starting libcurl takes longer than finding a cached model.
};

}  // namespace

std::set<std::string> model_files(const fs::path& folder) {
  std::set<std::string> names{kWeightsFile};
  if (!exists(folder / kWeightsFile) && exists(folder / kShardIndexFile)) {
    names = shards_of(folder);
    names.insert(kShardIndexFile);
  }
  names.insert({"config.json", "tokenizer.json"});
  names.insert(std::begin(kOptionalFiles), std::end(kOptionalFiles));
  names.insert(std::begin(kQuantizationFiles), std::end(kQuantizationFiles));
  std::erase_if(names, [&](const std::string& name) { return !exists(folder / name); });
  return names;
}

bool has_whole_checkpoint(const fs::path& snapshot) {
  const auto has = [&](const std::string& file) { return exists(snapshot / file); };
  return has(kWeightsFile) ||
         (has(kShardIndexFile) && std::ranges::all_of(shards_of(snapshot), has));
}

fs::path fetch_model(const std::string& name, ModelFiles files, const HubSettings& settings) {
  if (!is_hub_name(name)) {
    refuse("'{}': no such folder, and not a hub name such as OWNER/MODEL; check the path", name);
  }
  return Snapshot(name, settings).complete(files);
}

fs::path locate_model(const std::string& folder_or_name, ModelFiles files) {
  std::error_code error;
  const fs::file_status found = fs::status(folder_or_name, error);
  if (is_directory(found)) return folder_or_name;
  if (exists(found)) refuse("'{}' is a file; give the folder of the model", folder_or_name);
  if (!status_known(found)) refuse("'{}': cannot read: {}", folder_or_name, error.message());
  return fetch_model(folder_or_name, files, HubSettings::from_environment());
}

}  // namespace assay
