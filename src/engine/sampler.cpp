#include "engine/sampler.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>

#include "base/arithmetic.h"
#include "engine/logit_kernels.h"

namespace assay {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

float just_above(float value) { return std::nextafter(value, kInfinity); }

/// SplitMix64's output for a state.
std::uint64_t mix(std::uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

/// In [0, 1), and a function of its arguments alone.
double uniform(std::uint64_t seed, std::uint64_t index, std::uint64_t attempt) {
  return static_cast<double>(mix(mix(mix(seed) + index) + attempt) >> 11) * 0x1p-53;
}

struct Ranked {
  float logit;
  Token token;
  bool operator<(const Ranked& other) const {
    return logit != other.logit ? logit > other.logit : token < other.token;
  }
};

/// The `count` best tokens, the worst of them last, in linear time. `count` is 1 to logits.size().
std::vector<Ranked> best_tokens(std::span<const float> logits, std::size_t count) {
  std::vector<Ranked> best;
  best.reserve(2 * count);
  const auto prune = [&] {
    std::nth_element(best.begin(), best.begin() + std::ptrdiff_t(count) - 1, best.end());
    best.resize(count);
  };
  float floor = -kInfinity;
  for (std::size_t i = 0; (i = find_at_least(logits, i, floor)) < logits.size(); ++i) {
    best.push_back({logits[i], static_cast<Token>(i)});
    if (best.size() < 2 * count) continue;
    prune();
    floor = just_above(best.back().logit);
  }
  prune();
  return best;
}

std::vector<Candidate> most_likely(std::span<const float> logits, std::size_t count,
                                   const LogSoftmax& logprob) {
  if (count == 0) return {};
  std::vector<Ranked> best = best_tokens(logits, std::min(count, logits.size()));
  std::sort(best.begin(), best.end());
  std::vector<Candidate> candidates;
  candidates.reserve(best.size());
  for (const auto [logit, token] : best) candidates.push_back({token, logprob(logit)});
  return candidates;
}

/// Lays the weights of at least `floor` end to end, finds the one that covers `point` (the last, if
/// rounding leaves it uncovered) and makes `point` relative to its start.
std::size_t locate(std::span<const float> weights, float floor, double& point) {
  std::size_t last = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] == 0 || weights[i] < floor) continue;
    if (point < weights[i]) return i;
    point -= weights[i];
    last = i;
  }
  return last;
}

Token token_at(double point, float floor, const LogitScratch& scratch) {
  const std::size_t first = locate(scratch.block_sums, 0, point) * kSumBlock;
  const auto rest = std::span(scratch.weights).subspan(first);
  return static_cast<Token>(first +
                            locate(rest.first(std::min(kSumBlock, rest.size())), floor, point));
}

}  // namespace

Sampler::Sampler(const Request& request)
    : sampling_(request.sampling),
      reports_logprobs_(request.logprobs || request.score_prompt),
      alternatives_(request.logprobs.value_or(0)),
      penalties_(request.sampling, request.prompt) {}

std::optional<ScoredToken> Sampler::score(std::span<const float> logits, Token token,
                                          LogitScratch& scratch) const {
  const std::optional<float> max = finite_max(logits);
  if (!max) return std::nullopt;
  const LogSoftmax logprob(logits, *max, scratch);
  return ScoredToken{{token, logprob(logits[token])}, most_likely(logits, alternatives_, logprob)};
}

std::optional<ScoredToken> Sampler::sample(std::span<float> logits, LogitScratch& scratch) {
  std::optional<float> max = finite_max(logits);
  if (!max) return std::nullopt;

  ScoredToken result;
  std::optional<LogSoftmax> logprob;
  if (reports_logprobs_) {
    logprob.emplace(logits, *max, scratch);
    result.alternatives = most_likely(logits, alternatives_, *logprob);
  }
  if (penalties_.active()) {
    penalties_.apply(logits);
    max = finite_max(logits);
  }
  result.token = choose(logits, *max, scratch);
  if (logprob) result.logprob = (*logprob)(penalties_.original(result.token, logits));
  penalties_.count_generated(result.token);
  ++generated_;
  return result;
}

Token Sampler::choose(std::span<const float> logits, float max, LogitScratch& scratch) const {
  if (sampling_.temperature == 0) return static_cast<Token>(find_at_least(logits, 0, max));

  const bool has_top_k = sampling_.top_k > 0 && sampling_.top_k < std::ssize(logits);
  const float least_logit =
      has_top_k ? best_tokens(logits, sampling_.top_k).back().logit : -kInfinity;
  const float scale = std::min(1 / sampling_.temperature, std::numeric_limits<float>::max());
  exponentiate(logits, max, scale, least_logit, scratch.weights);

  const auto mass_from = [&](float floor) {
    return sum_blocks(scratch.weights, floor, scratch.block_sums);
  };
  double mass = mass_from(0);
  const double nucleus = sampling_.top_p * mass;
  float floor = sampling_.min_p;  // The best token weighs 1.
  if (floor > 0) mass = mass_from(floor);

  // Top-p without sorting: a token is in the nucleus if the heavier ones do not fill it. If a draw
  // is not, neither is anything as light, so draw again among the heavier. Each miss halves the
  // mass on average, and a first draw misses with probability 1 - top_p at most.
  for (std::uint64_t attempt = 0;; ++attempt) {
    const double point = mass * uniform(sampling_.seed, generated_, attempt);
    const Token token = token_at(point, floor, scratch);
    if (sampling_.top_p == 1) return token;
    floor = just_above(scratch.weights[token]);
    mass = mass_from(floor);
    if (mass == 0 || mass < nucleus) return token;
  }
}

}  // namespace assay
