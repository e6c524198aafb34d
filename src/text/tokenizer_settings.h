#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "base/field.h"

namespace assay {

/// What transformers saves beside tokenizer.json. Either file may be missing.
struct TokenizerSettings {
  explicit TokenizerSettings(const std::filesystem::path& folder)
      : config(Field::read_if_present(folder / "tokenizer_config.json")) {
    const auto take = [&](const Field& file) {
      for (const auto& [key, field] : file.members()) merged.insert_or_assign(key, field);
    };
    take(config);
    if (config["added_tokens_decoder"].is_null()) {
      take(Field::read_if_present(folder / "special_tokens_map.json"));
    }
  }

  Field config;
  /// The members of `config`. Under the older layout, special_tokens_map.json goes over them.
  std::map<std::string, Field> merged;
};

}  // namespace assay
