#include "engine/penalties.h"

#include <algorithm>
#include <limits>

namespace assay {

Penalties::Penalties(const Sampling& sampling, std::span<const Token> prompt)
    : repetition_(sampling.repetition_penalty),
      frequency_(sampling.frequency_penalty),
      presence_(sampling.presence_penalty) {
  if (repetition_ == 1) return;
  for (const Token token : prompt) seen_.try_emplace(token);
}

void Penalties::apply(std::span<float> logits) {
  constexpr float kMax = std::numeric_limits<float>::max();
  for (auto& [token, seen] : seen_) {
    float logit = seen.original = logits[token];
    logit = logit < 0 ? logit * repetition_ : logit / repetition_;
    if (seen.generated > 0) logit -= frequency_ * static_cast<float>(seen.generated) + presence_;
    logits[token] = std::clamp(logit, -kMax, kMax);
  }
}

float Penalties::original(Token token, std::span<const float> logits) const {
  const auto found = seen_.find(token);
  return found == seen_.end() ? logits[token] : found->second.original;
}

void Penalties::count_generated(Token token) {
  if (active()) ++seen_[token].generated;
}

}  // namespace assay
