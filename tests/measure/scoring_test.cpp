#include "measure/scoring.h"

#include <gmock/gmock.h>

#include <cmath>

#include "support/every_isa.h"
#include "support/fake_model.h"
#include "support/refusal.h"

namespace assay::testing {
namespace {

constexpr Model::Limits kLimits{.vocabulary = 275, .context = 1200, .cache_pages = 19};

std::vector<double> plain_logprobs(const FakeModel& model, std::span<const Token> context) {
  std::vector<float> logits(kLimits.vocabulary);
  model.fill_logits(context, logits);
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit);
  std::vector<double> logprobs(logits.begin(), logits.end());
  for (double& it : logprobs) it -= std::log(sum);
  return logprobs;
}

Passage passage_of(int tokens, int first_scored) {
  Passage passage{std::vector<Token>(tokens), first_scored};
  for (int i = 0; i < tokens; ++i) passage.tokens[i] = (i * i + tokens) % kLimits.vocabulary;
  return passage;
}

void expect_plain_scores(const std::vector<Passage>& passages) {
  FakeModel baseline(kLimits);
  FakeModel model(kLimits);
  model.edit_logits = [](FakeModel::Context context, std::span<float> row) {
    for (std::size_t i = 0; i < row.size(); ++i) row[i] += 30 + 0.1F * ((i + context.size()) % 7);
  };
  WorkerPool pool(2);
  const Scoring scoring = score_passages(passages, model, &baseline, pool);

  for (std::size_t i = 0; i < passages.size(); ++i) {
    const Scores& own = scoring.model.at(i);
    ASSERT_EQ(own.logprobs.size(), passages[i].scored());
    for (std::size_t j = 0; j < passages[i].scored(); ++j) {
      const auto context = std::span(passages[i].tokens).first(passages[i].first_scored + j);
      const Token next = passages[i].tokens[context.size()];
      const std::vector<double> p = plain_logprobs(baseline, context);
      const std::vector<double> q = plain_logprobs(model, context);
      double divergence = 0;
      for (std::size_t k = 0; k < p.size(); ++k) divergence += std::exp(p[k]) * (p[k] - q[k]);
      ASSERT_NEAR(own.divergences[j], divergence, 2e-6);
      ASSERT_NEAR(own.logprobs[j], q[next], 2e-6);
      ASSERT_NEAR(scoring.baseline[i].logprobs[j], p[next], 2e-6);
      ASSERT_EQ(own.top_tokens[j], std::ranges::max_element(q) - q.begin());
    }
  }
}

TEST(Scoring, MatchesThePlainFormulas) {
  on_every_isa(
      [] { expect_plain_scores({passage_of(2, 1), passage_of(70, 20), passage_of(130, 1)}); });
}

TEST(Scoring, CarriesALongPassageAcrossBatches) {
  expect_plain_scores({passage_of(9, 3), passage_of(513, 500), passage_of(514, 511),
                       passage_of(1200, 1020), passage_of(5, 1)});
}

TEST(Scoring, PacksNoMorePassagesThanTheCacheHolds) {
  expect_plain_scores(std::vector(50, passage_of(3, 1)));
}

TEST(Scoring, AModelDoesNotDivergeFromItself) {
  FakeModel baseline(kLimits);
  FakeModel model(kLimits);
  WorkerPool pool(1);
  const Scoring scoring =
      score_passages({passage_of(101, 1), passage_of(101, 1)}, model, &baseline, pool);
  const Divergence divergence(scoring.model, scoring.baseline);
  EXPECT_EQ(divergence.kl.maximum(), 0);
  EXPECT_EQ(divergence.top1_agreement.value, 1);
  EXPECT_EQ(divergence.top1_agreement.low, proportion(200, 200).low);
  EXPECT_EQ(divergence.perplexity_increase_percent.high, 0);
}

TEST(Scoring, StopsAtLogitsThatAreNotFinite) {
  FakeModel model(kLimits);
  model.edit_logits = [](FakeModel::Context, std::span<float> row) { row[7] = std::nanf(""); };
  WorkerPool pool(1);
  EXPECT_THAT([&] { score_passages({passage_of(4, 1)}, model, nullptr, pool); },
              ::testing::ThrowsMessage<std::runtime_error>(::testing::HasSubstr("NaN")));
}

TEST(Scoring, RefusesWhatTheModelCannotRead) {
  FakeModel model(kLimits);
  WorkerPool pool(1);
  EXPECT_THAT([&] { score_passages({{{1, 275}}}, model, nullptr, pool); }, refused_with("275"));
  EXPECT_THAT([&] { score_passages({passage_of(1201, 1)}, model, nullptr, pool); },
              refused_with("context length"));
}

TEST(Perplexity, HasNoIntervalFromAFewTokens) {
  EXPECT_TRUE(std::isinf(perplexity(std::vector(199, Scores{{-1}})).high));
  EXPECT_TRUE(std::isfinite(perplexity(std::vector(200, Scores{{-1}})).high));
}

TEST(Perplexity, WeighsEveryTokenAlike) {
  const float half = std::log(0.5F);
  const std::vector<Scores> scores{{{half, half, half}}, {{5 * half}}};
  EXPECT_NEAR(perplexity(scores).value, 4, 1e-6);
}

}  // namespace
}  // namespace assay::testing
