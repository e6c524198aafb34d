#pragma once

#include <optional>
#include <span>

#include "base/json.h"
#include "server/openai_request.h"
#include "text/detokenizer.h"

namespace assay {

/// Shapes one choice of a reply: all of it in one call, or a chunk at a time.
class ChoiceWriter {
 public:
  /// `request` and `tokenizer` must outlive the writer.
  ChoiceWriter(const OpenAiRequest& request, int index, const Tokenizer& tokenizer);

  /// An element of `choices`. Log-probabilities are widened to double, so they print exactly.
  Json write(Update update);

  /// A chunk that a stream must send before the next write(), if any.
  std::optional<Json> opening() const;

 private:
  class CompletionLogprobs;

  void write_completion(Update& update, Json& choice);
  void write_chat(Update& update, Json& choice) const;
  void echo_logprobs(std::string_view text, std::span<const ScoredToken> scores,
                     CompletionLogprobs& logprobs) const;

  const OpenAiRequest& request_;
  const Tokenizer& tokenizer_;
  int index_;
  bool started_ = false;
  Detokenizer detokenizer_;  // Only for text_offset: the engine's text lags behind its tokens.
  std::size_t offset_ = 0;
};

}  // namespace assay
