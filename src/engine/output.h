#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/request.h"
#include "text/detokenizer.h"
#include "text/stop_matcher.h"

namespace assay {

/// Turns one request's tokens into updates: their text, and whether and why the request ends.
class Output {
 public:
  /// `request.max_new_tokens` must be set.
  Output(const Request& request, const Tokenizer& tokenizer, std::span<const Token> eos_tokens);

  void add_prompt_score(ScoredToken score);

  /// The model's choice after the prompt, or after the previous token. May end the request.
  void add_token(ScoredToken token);

  /// Releases the text that was held back.
  void end(Finish finish, std::string error = {});

  int tokens_left() const { return tokens_left_; }
  bool ended() const { return update_.finish.has_value(); }
  bool has_update() const { return ended() || !update_.tokens.empty(); }
  Update take_update();

 private:
  Detokenizer detokenizer_;
  StopMatcher stop_matcher_;
  std::vector<Token> stop_tokens_;  ///< Sorted.
  int tokens_left_;
  Update update_;
};

}  // namespace assay
