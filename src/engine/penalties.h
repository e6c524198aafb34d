#pragma once

#include <span>
#include <unordered_map>

#include "engine/request.h"

namespace assay {

/// One request's repetition, frequency and presence penalties. They touch only the tokens seen.
class Penalties {
 public:
  Penalties(const Sampling& sampling, std::span<const Token> prompt);

  bool active() const { return repetition_ != 1 || frequency_ != 0 || presence_ != 0; }

  /// Finite logits stay finite.
  void apply(std::span<float> logits);

  /// The logit of `token` before the last apply() to `logits`.
  float original(Token token, std::span<const float> logits) const;

  void count_generated(Token token);

 private:
  struct Seen {
    int generated = 0;
    float original = 0;
  };

  float repetition_;
  float frequency_;
  float presence_;
  std::unordered_map<Token, Seen> seen_;
};

}  // namespace assay
