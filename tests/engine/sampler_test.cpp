#include "engine/sampler.h"
#include "engine/tokens.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

namespace assay {
namespace {

using Logits = std::vector<float>;
using Limits = std::numeric_limits<float>;

Logits random_logits(int size, float spread = 3) {
  std::mt19937 random(size);
  std::normal_distribution<float> normal(0, spread);
  Logits logits(size);
  for (float& logit : logits) logit = normal(random);
  return logits;
}

std::vector<Token> best_first(const Logits& logits) {
  std::vector<Token> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](Token token) { return logits[token]; });
  return order;
}

/// The specification: temperature, top-k, top-p and min-p, one after the other.
std::vector<double> distribution(const Logits& logits, const Sampling& sampling) {
  const std::vector<Token> order = best_first(logits);
  std::vector<double> p(logits.size());
  const auto normalize = [&] {
    const double sum = std::accumulate(p.begin(), p.end(), 0.0);
    for (double& value : p) value /= sum;
  };
  for (const Token token : order) {
    p[token] = std::exp((double{logits[token]} - logits[order[0]]) / sampling.temperature);
  }
  if (sampling.top_k > 0) {
    for (std::size_t rank = sampling.top_k; rank < order.size(); ++rank) p[order[rank]] = 0;
  }
  normalize();
  double before = 0;
  for (const Token token : order) {
    const bool kept = token == order[0] || sampling.top_p == 1 || before < sampling.top_p;
    before += p[token];
    if (!kept || p[token] < sampling.min_p * p[order[0]]) p[token] = 0;
  }
  normalize();
  return p;
}

std::optional<ScoredToken> next(Sampler& sampler, Logits logits) {
  LogitScratch scratch(static_cast<int>(logits.size()));
  return sampler.sample(logits, scratch);
}

std::optional<ScoredToken> first(const Request& request, const Logits& logits) {
  Sampler sampler(request);
  return next(sampler, logits);
}

std::vector<Token> draw(const Request& request, const Logits& logits, int count) {
  Sampler sampler(request);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = next(sampler, logits)->token;
  return tokens;
}

/// Pearson's test, with the rare tokens in one class, at about five standard deviations.
void expect_drawn_from(const std::vector<Token>& tokens, const std::vector<double>& p) {
  std::vector<int> counts(p.size());
  for (const Token token : tokens) {
    ASSERT_GT(p[token], 0) << "token " << token << " is not allowed";
    ++counts[token];
  }
  std::vector<std::pair<double, double>> classes(1);  // Observed and expected.
  for (std::size_t token = 0; token < p.size(); ++token) {
    const double expected = p[token] * static_cast<double>(tokens.size());
    auto& entry = expected < 10 ? classes[0] : classes.emplace_back();
    entry.first += counts[token];
    entry.second += expected;
  }
  double chi_square = 0;
  for (const auto& [observed, expected] : classes) {
    if (expected > 0) chi_square += std::pow(observed - expected, 2) / expected;
  }
  const auto degrees = static_cast<double>(classes.size());
  EXPECT_LT(chi_square, degrees + 5 * std::sqrt(2 * degrees));
}

class SamplerTest : public ::testing::TestWithParam<std::int64_t> {
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

INSTANTIATE_TEST_SUITE_P(Isa, SamplerTest, ::testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& isa) { return hwy::TargetName(isa.param); });

TEST_P(SamplerTest, GreedyTakesTheLowestIdOfTheBest) {
  for (Token best = 0; best < 70; ++best) {
    Logits logits(70, -5);
    logits[best] = logits[(best + 69) / 2] = logits.back() = -1;
    EXPECT_EQ(first({.sampling = {.temperature = 0}}, logits)->token, best);
  }
}

TEST_P(SamplerTest, LogProbabilitiesMatchTheReference) {
  for (const int size : {1, 3, 16, 17, 255, 257, 1000, 151'936}) {
    Logits logits = random_logits(size);
    logits.back() = *std::ranges::max_element(logits);
    const std::vector<double> p = distribution(logits, {});
    const std::vector<Token> order = best_first(logits);
    const auto expect_right = [&](const Candidate& candidate) {
      EXPECT_NEAR(candidate.logprob, std::log(p[candidate.token]), 2e-6) << size;
    };

    const Request request{.prompt = order,
                          .sampling = {.temperature = 2, .top_k = 9, .repetition_penalty = 1.5},
                          .logprobs = kMaxAlternatives};
    const ScoredToken sampled = *first(request, logits);
    expect_right(sampled);
    ASSERT_EQ(sampled.alternatives.size(), std::min(size, kMaxAlternatives));
    for (std::size_t rank = 0; rank < sampled.alternatives.size(); ++rank) {
      EXPECT_EQ(sampled.alternatives[rank].token, order[rank]);
      expect_right(sampled.alternatives[rank]);
    }
    LogitScratch scratch(size);
    EXPECT_EQ(Sampler(request).score(logits, sampled.token, scratch), sampled);
  }
}

TEST_P(SamplerTest, DrawsFollowTheReferenceDistribution) {
  const Logits logits = random_logits(601, 2);
  for (const Sampling& sampling : std::vector<Sampling>{
           {},
           {.temperature = 0.6},
           {.top_k = 1},
           {.top_k = 7},
           {.top_k = 400},
           {.top_k = 5000},
           {.top_p = 0},
           {.top_p = 0.3},
           {.temperature = 5, .top_p = 0.05},
           {.top_p = 0.9},
           {.min_p = 0.05},
           {.min_p = 1},
           {.top_p = 0.6, .min_p = 0.1},
           {.temperature = 1.5, .top_k = 40, .top_p = 0.8, .min_p = 0.05},
       }) {
    SCOPED_TRACE(::testing::Message() << sampling.temperature << " " << sampling.top_k << " "
                                      << sampling.top_p << " " << sampling.min_p);
    expect_drawn_from(draw({.sampling = sampling}, logits, 5000), distribution(logits, sampling));
  }
}

TEST_P(SamplerTest, ConsecutiveSeedsAreIndependent) {
  const Logits logits = random_logits(40, 1);
  std::vector<Token> tokens(5000);
  for (std::uint64_t seed = 0; Token& token : tokens) {
    token = first({.sampling = {.seed = seed++}}, logits)->token;
  }
  expect_drawn_from(tokens, distribution(logits, {}));
}

TEST_P(SamplerTest, TokensThatTieAtACutoffAllStay) {
  const Logits logits{1, 0, 1, 1};
  const std::vector<double> thirds{1 / 3.0, 0, 1 / 3.0, 1 / 3.0};
  expect_drawn_from(draw({.sampling = {.top_k = 2}}, logits, 1000), thirds);
  expect_drawn_from(draw({.sampling = {.top_p = 0.1}}, logits, 1000), thirds);
}

TEST_P(SamplerTest, AlignmentChangesNoBit) {
  const Logits logits = random_logits(1001);
  const Request request{.sampling = {.top_p = 0.9}, .logprobs = 5};
  LogitScratch scratch(1001);
  for (int offset = 0; offset < 16; ++offset) {
    Logits shifted(offset);
    shifted.insert(shifted.end(), logits.begin(), logits.end());
    EXPECT_EQ(Sampler(request).sample(std::span(shifted).subspan(offset), scratch),
              first(request, logits));
  }
}

TEST_P(SamplerTest, PenaltiesCountWhatTheyShould) {
  const auto greedy = [](Sampling sampling, const Logits& logits) {
    sampling.temperature = 0;
    return draw({.prompt = {0, 0}, .sampling = sampling}, logits, 5);
  };
  EXPECT_EQ(greedy({.presence_penalty = 1}, {3, 2.5, 1.9}), (Tokens{0, 1, 0, 0, 0}));
  EXPECT_EQ(greedy({.frequency_penalty = 1}, {3, 2.5, 1.9}), (Tokens{0, 1, 0, 2, 1}));
  EXPECT_EQ(greedy({.repetition_penalty = 2}, {3, 2.5, 1.9}), (Tokens{1, 2, 0, 0, 0}));
  EXPECT_EQ(greedy({.repetition_penalty = 2}, {-1, -1.5, -2.5}), (Tokens{1, 0, 0, 0, 0}));
}

TEST_P(SamplerTest, ExtremeSettingsStayFinite) {
  const Logits logits{Limits::lowest(), 30, Limits::max(), -7, 2};
  for (const float temperature : {Limits::denorm_min(), Limits::min(), 1e-20F}) {
    EXPECT_EQ(draw({.sampling = {.temperature = temperature, .top_p = 0.5}}, logits, 20),
              std::vector<Token>(20, 2));
  }
  expect_drawn_from(draw({.sampling = {.temperature = Limits::max()}}, {9, -9}, 1000), {0.5, 0.5});
  const Request request{.prompt = {0}, .sampling = {.repetition_penalty = Limits::denorm_min()}};
  EXPECT_EQ(first(request, {1, 30})->token, 0);
}

TEST_P(SamplerTest, ANonFiniteLogitAnywhereGivesNothing) {
  LogitScratch scratch(37);
  for (const float bad : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}) {
    for (int index = 0; index < 37; ++index) {
      Logits logits = random_logits(37);
      logits[index] = bad;
      EXPECT_FALSE(first({.sampling = {.temperature = 0}}, logits));
      EXPECT_FALSE(Sampler(Request{}).score(logits, 0, scratch));
    }
  }
}

}  // namespace
}  // namespace assay
