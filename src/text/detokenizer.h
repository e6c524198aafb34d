#pragma once

#include <span>
#include <string>

#include "text/tokenizer.h"

namespace assay {

enum class SpecialTokens : bool { kSkip, kKeep };

/// Turns tokens into valid UTF-8 as they arrive. The pieces join to the same text as decode().
class Detokenizer {
 public:
  /// `continues_text` says that the tokens follow a prompt, so a leading space is theirs to keep.
  Detokenizer(Tokenizer tokenizer, SpecialTokens special, bool continues_text);

  /// The text that `token` completes. Part of a character is held back.
  std::string push(Token token);

  /// What was held back, as U+FFFD.
  std::string finish();

 private:
  void take(unsigned char byte, std::string& text);

  Tokenizer tokenizer_;
  SpecialTokens special_;
  int spaces_to_strip_;
  std::string partial_;  ///< The valid start of a character.
};

std::string decode(const Tokenizer& tokenizer, std::span<const Token> tokens,
                   SpecialTokens special);

}  // namespace assay
