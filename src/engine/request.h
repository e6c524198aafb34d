#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "models/model.h"

namespace assay {

inline constexpr int kMaxAlternatives = 20;
inline constexpr int kMaxStopStrings = 64;
inline constexpr int kMaxStopStringBytes = 1024;

struct Sampling {
  float temperature = 1;  ///< 0 is greedy.
  int top_k = 0;          ///< 0 is off.
  float top_p = 1;
  float min_p = 0;
  float presence_penalty = 0;    ///< Counts generated tokens.
  float frequency_penalty = 0;   ///< Counts generated tokens.
  float repetition_penalty = 1;  ///< Counts the prompt too, as transformers does.
  std::uint64_t seed = 0;
};

struct Request {
  std::vector<Token> prompt;
  Sampling sampling;
  std::optional<int> max_new_tokens;  ///< Unset: until the context is full. 0 only scores.
  bool ignore_eos = false;
  bool skip_special_tokens = true;
  bool continues_text = true;  ///< False for a chat's reply, which starts a text of its own.
  std::vector<std::string> stop;
  std::vector<Token> stop_tokens;
  std::optional<int> logprobs;  ///< Report log-probabilities, with this many alternatives each.
  bool score_prompt = false;    ///< Report them for the prompt too.
};

struct Candidate {
  Token token = 0;
  float logprob = 0;  ///< The model's own: before penalties, temperature and truncation.
  bool operator==(const Candidate&) const = default;
};

/// `logprob` and `alternatives` (most likely first) are filled if the request asked for them.
struct ScoredToken : Candidate {
  std::vector<Candidate> alternatives;
  bool operator==(const ScoredToken&) const = default;
};

enum class Finish { kStop, kLength, kCancelled, kFailed };

/// What has happened to a request since its previous update.
struct Update {
  std::vector<ScoredToken> prompt_scores;  ///< In the first update: prompt[1], prompt[2], ...
  std::vector<ScoredToken> tokens;         ///< Includes a token that ends the request.
  std::string text;                        ///< Valid UTF-8, without any stop string or token.
  int cached_tokens = 0;                   ///< Prompt tokens not computed again; in every update.
  std::optional<Finish> finish;            ///< Set in the last update, and only there.
  std::string error;                       ///< For kFailed.
};

/// Adds a request's next update to the sum of its earlier ones.
void append(Update& whole, Update piece);

/// Refuses a parameter that is out of its range.
void validate(const Sampling& sampling);

/// Refuses a request that cannot run, naming the parameter as the OpenAI and vLLM APIs do.
/// `length_name` is what the user calls `max_new_tokens`.
void validate(const Request& request, const Model::Limits& limits, std::string_view length_name);

}  // namespace assay
