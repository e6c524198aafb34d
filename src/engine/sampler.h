#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/penalties.h"
#include "engine/request.h"

namespace assay {

/// Working memory for one thread.
struct SamplerScratch {
  explicit SamplerScratch(int vocabulary);

  std::vector<float> weights;
  std::vector<float> block_sums;
};

/// Turns rows of logits into one request's tokens. Both calls return nothing for a row with an
/// infinite or NaN logit.
class Sampler {
 public:
  /// `request` must be valid.
  explicit Sampler(const Request& request);

  /// How likely the model finds a given token.
  std::optional<ScoredToken> score(std::span<const float> logits, Token token,
                                   SamplerScratch& scratch) const;

  /// Chooses the next token. Changes `logits`.
  std::optional<ScoredToken> sample(std::span<float> logits, SamplerScratch& scratch);

 private:
  Token choose(std::span<const float> logits, float max, SamplerScratch& scratch) const;

  Sampling sampling_;
  bool reports_logprobs_;
  int alternatives_;
  Penalties penalties_;
  std::uint64_t generated_ = 0;
};

}  // namespace assay
