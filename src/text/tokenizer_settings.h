#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "base/field.h"

namespace assay {

/// tokenizer_config.json, and under the older layout special_tokens_map.json, merged as
/// transformers merges them. Either may be missing.
struct TokenizerSettings {
  Field config;

  // A token is a string, or an object with `content` and flags. transformers numbers the new ones
  // in this order.
  std::vector<std::pair<std::string, Field>> named_tokens;  ///< Null where a file unsets one.
  std::vector<Field> unnamed_tokens;
};

TokenizerSettings read_tokenizer_settings(const std::filesystem::path& folder);

}  // namespace assay
