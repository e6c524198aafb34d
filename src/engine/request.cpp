#include "engine/request.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <span>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "text/utf8.h"

namespace assay {
namespace {

template <class Number>
void require_within(std::string_view name, Number value, int low, int high) {
  const bool within = value >= low && value <= high;  // False for NaN.
  if (!within) refuse("{} must be from {} to {}, not {}", name, low, high, value);
}

void validate_length(const Request& request, const Model::Limits& limits, std::string_view name) {
  const std::int64_t prompt = std::ssize(request.prompt);
  if (prompt == 0) refuse("prompt is empty; it needs at least one token");
  const int wanted = request.max_new_tokens.value_or(1);
  if (wanted < 0) refuse("{} must be at least 0, not {}", name, wanted);
  const int context = limits.context_length();
  const std::string_view cause =
      context < limits.context ? " (the cache's capacity: --max_total_token_num)" : "";
  if (prompt + std::min(wanted, 1) > context) {
    refuse("prompt has {} tokens, but the context length is {}{}, output included; shorten it",
           prompt, context, cause);
  }
  if (prompt + wanted > context) {
    refuse(
        "{} is {} and the prompt has {} tokens, {} in all, but the context length is {}{}; "
        "ask for at most {} or shorten the prompt",
        name, wanted, prompt, prompt + wanted, context, cause, context - prompt);
  }
}

void validate_tokens(std::string_view name, std::span<const Token> tokens, int vocabulary) {
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] >= 0 && tokens[i] < vocabulary) continue;
    refuse("{}[{}] is {}, but token ids run from 0 to {}", name, i, tokens[i], vocabulary - 1);
  }
}

void validate_stops(std::span<const std::string> stops) {
  if (stops.size() > kMaxStopStrings) {
    refuse("stop has {} strings; the limit is {}", stops.size(), kMaxStopStrings);
  }
  for (std::size_t i = 0; i < stops.size(); ++i) {
    if (stops[i].empty()) refuse("stop[{}] is empty; leave it out", i);
    if (stops[i].size() > kMaxStopStringBytes) {
      refuse("stop[{}] has {} bytes; the limit is {}", i, stops[i].size(), kMaxStopStringBytes);
    }
    if (valid_utf8_size(stops[i]) < stops[i].size()) {
      refuse("stop[{}] is not valid UTF-8", i);
    }
  }
}

}  // namespace

void append(Update& whole, Update piece) {
  std::ranges::move(piece.prompt_scores, std::back_inserter(whole.prompt_scores));
  std::ranges::move(piece.tokens, std::back_inserter(whole.tokens));
  whole.text += piece.text;
  whole.cached_tokens = piece.cached_tokens;
  whole.finish = piece.finish;
  whole.error = std::move(piece.error);
}

void validate(const Sampling& sampling) {
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0) {
    refuse("temperature must be finite and at least 0, not {}", sampling.temperature);
  }
  if (sampling.top_k < 0) refuse("top_k must be positive, or 0 for off, not {}", sampling.top_k);
  require_within("top_p", sampling.top_p, 0, 1);
  require_within("min_p", sampling.min_p, 0, 1);
  require_within("presence_penalty", sampling.presence_penalty, -2, 2);
  require_within("frequency_penalty", sampling.frequency_penalty, -2, 2);
  if (!std::isfinite(sampling.repetition_penalty) || sampling.repetition_penalty <= 0) {
    refuse("repetition_penalty must be finite and above 0, not {}", sampling.repetition_penalty);
  }
}

void validate(const Request& request, const Model::Limits& limits, std::string_view length_name) {
  validate_length(request, limits, length_name);
  validate_tokens("prompt", request.prompt, limits.vocabulary);
  validate(request.sampling);
  validate_stops(request.stop);
  validate_tokens("stop_token_ids", request.stop_tokens, limits.vocabulary);
  if (request.logprobs) require_within("logprobs", *request.logprobs, 0, kMaxAlternatives);
}

}  // namespace assay
