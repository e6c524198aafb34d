#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace assay {
namespace tokenizing {
class Decoder;
}

/// Whether encoding adds the tokens that the tokenizer puts around a text, such as BOS. A rendered
/// chat template has its own.
enum class AddSpecialTokens : bool { kNo, kYes };

/// A Hugging Face BPE tokenizer. Immutable, cheap to copy and safe to share between threads.
class Tokenizer {
 public:
  /// Reads tokenizer.json, and applies the files beside it as transformers does.
  static Tokenizer load(const std::filesystem::path& folder);

  /// Refuses invalid UTF-8.
  std::vector<Token> encode(std::string_view text, AddSpecialTokens add_special) const;

  /// The bytes that a token stands for within a text; they may be part of a character. Empty for an
  /// id past size(), since models pad their vocabulary.
  std::string_view bytes_of(Token token) const;

  bool is_special(Token token) const;
  int size() const;

  /// tokenizer_config.json's `eos_token`.
  std::optional<Token> eos() const;

 private:
  friend class Detokenizer;
  const tokenizing::Decoder& decoder() const;

  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace assay
