#pragma once

#include <array>
#include <span>
#include <utility>
#include <vector>

#include "base/worker_pool.h"
#include "measure/passages.h"
#include "measure/statistics.h"

namespace assay {

/// What a model made of each scored token of one passage.
struct Scores {
  std::vector<float> logprobs;
  std::vector<Token> top_tokens;   ///< The model's own first choice.
  std::vector<float> divergences;  ///< KL(baseline || model) in nats; empty without a baseline.
};

struct Scoring {
  std::vector<Scores> model;
  std::vector<Scores> baseline;
};

/// Runs the model, and the baseline if there is one, over the passages in step, so that only a few
/// rows of logits exist at a time. It overwrites their caches: no engine may be using them.
Scoring score_passages(const std::vector<Passage>& passages, Model& model, Model* baseline,
                       WorkerPool& pool);

/// Refuses a baseline that is quantized, or that does not share the model's tokens.
void require_baseline(const Preflight& baseline, const Preflight& model);

// Intervals take passages to be independent, but not the tokens within one.

Estimate perplexity(std::span<const Scores> scores);

inline constexpr std::array<std::pair<const char*, double>, 5> kDivergencePercentiles{
    {{"p50", 50}, {"p90", 90}, {"p99", 99}, {"p99.9", 99.9}, {"max", 100}}};

/// A model against the baseline, token by token.
struct Divergence {
  Divergence(std::span<const Scores> model, std::span<const Scores> baseline);

  Estimate mean_kl;
  Sample kl;
  Estimate top1_agreement;
  Estimate perplexity_increase_percent;
};

}  // namespace assay
