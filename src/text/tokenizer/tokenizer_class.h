#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/field.h"

namespace assay::tokenizing {

/// What one of transformers' model-specific classes, such as Qwen2Tokenizer, puts in place of the
/// file's settings.
struct TokenizerClass {
  Field stages;
  std::map<std::string, std::string> default_tokens;  ///< By key, such as "eos_token".
  bool resets_special_tokens = false;  ///< Makes each special, with no stripping or normalizing.
};

/// Empty where tokenizer.json is used as it is written. The arguments are tokenizer.json,
/// tokenizer_config.json and config.json.
std::optional<TokenizerClass> choose_class(const Field& file, const Field& config,
                                           const Field& model_config);

}  // namespace assay::tokenizing
