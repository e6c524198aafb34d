#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "base/field.h"
#include "base/token.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/vocabulary.h"

namespace assay::tokenizing {

/// A folder's tokenizer as transformers' AutoTokenizer builds it, which is not always what
/// tokenizer.json says: tokenizer_config.json adds tokens, and its class may replace the stages.
struct Definition {
  Vocabulary vocabulary;
  Field stages;  ///< Has `normalizer`, `pre_tokenizer`, `model` and `decoder`.
  Field post_processor;
  std::vector<AddedToken> added_tokens;
  std::optional<Token> eos;
};

Definition read_definition(const std::filesystem::path& folder);

}  // namespace assay::tokenizing
