#include "server/openai_choice.h"

#include <nlohmann/json.hpp>

#include "text/utf8.h"

namespace assay {
namespace {

SpecialTokens special_tokens_of(const OpenAiRequest& request) {
  return request.settings.skip_special_tokens ? SpecialTokens::kSkip : SpecialTokens::kKeep;
}

/// A token that is not whole characters is spelt `bytes:\xf0\x9f`, so that names stay distinct.
std::string name_of(const Tokenizer& tokenizer, Token token) {
  const std::string_view bytes = tokenizer.bytes_of(token);
  Detokenizer alone(tokenizer, SpecialTokens::kKeep, /*continues_text=*/true);
  std::string name = alone.push(token);
  name += alone.finish();
  if (name == bytes) return name;
  name = "bytes:";
  for (const unsigned char byte : bytes) name += fmt::format("\\x{:02x}", byte);
  return name;
}

Json chat_logprob(const Tokenizer& tokenizer, const Candidate& candidate) {
  const std::string_view bytes = tokenizer.bytes_of(candidate.token);
  return {{"token", name_of(tokenizer, candidate.token)},
          {"logprob", candidate.logprob},
          {"bytes", std::vector<unsigned char>(bytes.begin(), bytes.end())}};
}

}  // namespace

/// The four parallel lists of a completion's `logprobs`.
class ChoiceWriter::CompletionLogprobs {
 public:
  explicit CompletionLogprobs(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  /// Nothing predicts the first token of a prompt.
  void add_unscored(Token token) { append(token, nullptr, nullptr, 0); }

  void add(const ScoredToken& token, std::size_t offset) {
    // If two tokens have one name, the likelier keeps it.
    Json top = Json::object();
    for (const Candidate& other : token.alternatives) {
      top.emplace(name_of(tokenizer_, other.token), other.logprob);
    }
    top.emplace(name_of(tokenizer_, token.token), token.logprob);
    append(token.token, token.logprob, std::move(top), offset);
  }

  Json json() && {
    return {{"tokens", std::move(tokens_)},
            {"token_logprobs", std::move(logprobs_)},
            {"top_logprobs", std::move(tops_)},
            {"text_offset", std::move(offsets_)}};
  }

 private:
  void append(Token token, Json logprob, Json top, std::size_t offset) {
    tokens_.emplace_back(name_of(tokenizer_, token));
    logprobs_.push_back(std::move(logprob));
    tops_.push_back(std::move(top));
    offsets_.emplace_back(offset);
  }

  const Tokenizer& tokenizer_;
  Json::array_t tokens_, logprobs_, tops_, offsets_;
};

ChoiceWriter::ChoiceWriter(const OpenAiRequest& request, int index, const Tokenizer& tokenizer)
    : request_(request),
      tokenizer_(tokenizer),
      index_(index),
      detokenizer_(tokenizer, special_tokens_of(request), /*continues_text=*/true) {}

// The openai client counts the log-probabilities of a later choice's first chunk twice, so that
// chunk holds the role alone.
std::optional<Json> ChoiceWriter::opening() const {
  if (started_ || request_.route != Route::kChat) return {};
  return Json{{"index", index_},
              {"delta", {{"role", "assistant"}, {"content", ""}}},
              {"logprobs", nullptr},
              {"finish_reason", nullptr}};
}

Json ChoiceWriter::write(Update update) {
  Json choice;
  choice["index"] = index_;
  if (request_.route == Route::kChat) {
    write_chat(update, choice);
  } else {
    write_completion(update, choice);
  }
  Json& reason = choice["finish_reason"];
  if (update.finish) reason = update.finish == Finish::kStop ? "stop" : "length";
  if (request_.return_token_ids) {
    Json& ids = choice["token_ids"] = Json::array();
    for (const ScoredToken& token : update.tokens) ids.push_back(token.token);
  }
  started_ = true;
  return choice;
}

void ChoiceWriter::write_completion(Update& update, Json& choice) {
  const Prompt& prompt = request_.prompt_of(index_);
  CompletionLogprobs logprobs(tokenizer_);
  if (request_.echo && !started_) {
    const std::string echo =
        prompt.text ? *prompt.text : decode(tokenizer_, prompt.tokens, special_tokens_of(request_));
    if (request_.settings.logprobs) echo_logprobs(echo, update.prompt_scores, logprobs);
    offset_ = count_characters(echo);
    update.text.insert(0, echo);
  }
  choice["text"] = std::move(update.text);
  choice["logprobs"] = nullptr;
  if (request_.settings.logprobs) {
    for (const ScoredToken& token : update.tokens) {
      logprobs.add(token, offset_);
      offset_ += count_characters(detokenizer_.push(token.token));
    }
    choice["logprobs"] = std::move(logprobs).json();
  }
  if (request_.return_token_ids && !started_) choice["prompt_token_ids"] = prompt.tokens;
}

void ChoiceWriter::echo_logprobs(std::string_view text, std::span<const ScoredToken> scores,
                                 CompletionLogprobs& logprobs) const {
  Detokenizer detokenizer(tokenizer_, SpecialTokens::kKeep, /*continues_text=*/false);
  std::size_t offset = 0;
  const auto pass = [&](Token token) {
    // A BOS that the tokenizer added is among the tokens but not in the text.
    if (tokenizer_.is_special(token) && !text.starts_with(tokenizer_.bytes_of(token))) return;
    const std::string_view piece = text.substr(0, detokenizer.push(token).size());
    offset += count_characters(piece);
    text.remove_prefix(piece.size());
  };
  const Token first = request_.prompt_of(index_).tokens.front();
  logprobs.add_unscored(first);
  pass(first);
  for (const ScoredToken& token : scores) {
    logprobs.add(token, offset);
    pass(token.token);
  }
}

void ChoiceWriter::write_chat(Update& update, Json& choice) const {
  Json& message = choice[request_.stream ? "delta" : "message"];
  if (!request_.stream) message["role"] = "assistant";
  message["content"] = std::move(update.text);

  Json& logprobs = choice["logprobs"];
  if (!request_.settings.logprobs) return;
  Json& content = logprobs["content"] = Json::array();
  for (const ScoredToken& token : update.tokens) {
    Json& top = content.emplace_back(chat_logprob(tokenizer_, token))["top_logprobs"];
    top = Json::array();
    for (const Candidate& other : token.alternatives)
      top.push_back(chat_logprob(tokenizer_, other));
  }
}

}  // namespace assay
