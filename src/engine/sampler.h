#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/log_softmax.h"
#include "engine/penalties.h"
#include "engine/request.h"

namespace assay {

/// Turns rows of logits into one request's tokens. Both calls return nothing for a row with an
/// infinite or NaN logit.
class Sampler {
 public:
  /// `request` must be valid.
  explicit Sampler(const Request& request);

  /// How likely the model finds a given token.
  std::optional<ScoredToken> score(std::span<const float> logits, Token token,
                                   LogitScratch& scratch) const;

  /// Chooses the next token. Changes `logits`.
  std::optional<ScoredToken> sample(std::span<float> logits, LogitScratch& scratch);

  /// Whether sample() would only find the highest logit.
  bool wants_likeliest() const {
    return sampling_.temperature == 0 && !reports_logprobs_ && !penalties_.active();
  }

 private:
  Token choose(std::span<const float> logits, float max, LogitScratch& scratch) const;

  Sampling sampling_;
  bool reports_logprobs_;
  int alternatives_;
  Penalties penalties_;
  std::uint64_t generated_ = 0;
};

}  // namespace assay
