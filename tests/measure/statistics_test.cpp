// Expected values are NumPy's, SciPy's and statsmodels'.

#include "measure/statistics.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "measure/trace.h"

namespace assay {
namespace {

TEST(Sample, InterpolatesPercentilesAsNumPyDoes) {
  std::vector<double> values(100);
  std::iota(values.rbegin(), values.rend(), 1);
  const Sample sample(values);
  EXPECT_DOUBLE_EQ(sample.percentile(99), 99.01);
  EXPECT_DOUBLE_EQ(sample.median(), 50.5);
  EXPECT_EQ(sample.minimum(), 1);
  EXPECT_EQ(sample.maximum(), 100);
  EXPECT_DOUBLE_EQ(sample.mean(), 50.5);
  EXPECT_DOUBLE_EQ(sample.deviation(), 28.86607004772212);
}

TEST(Sample, OfOneValueOrNone) {
  EXPECT_EQ(Sample({7}).percentile(99.9), 7);
  const Sample none;
  for (const double figure : {none.mean(), none.deviation(), none.median()}) EXPECT_EQ(figure, 0);
}

TEST(ClusteredMean, OfSingleValuesIsStudentsInterval) {
  const Estimate mean = clustered_mean(std::vector<Cluster>{{1}, {2}, {3}, {4}, {5}});
  EXPECT_DOUBLE_EQ(mean.value, 3);
  EXPECT_NEAR(mean.low, 1.036756838522439, 1e-9);
  EXPECT_NEAR(mean.high, 4.963243161477561, 1e-9);
}

TEST(ClusteredMean, GainsNoConfidenceFromCopiesOfAValue) {
  const Estimate single = clustered_mean(std::vector<Cluster>{{1}, {2}, {6}});
  const Estimate copied = clustered_mean(std::vector<Cluster>{{100, 100}, {200, 100}, {600, 100}});
  EXPECT_DOUBLE_EQ(copied.high, single.high);
}

TEST(ClusteredMean, OfOneClusterIsUnbounded) {
  const Estimate mean = clustered_mean(std::vector<Cluster>{{6, 3}});
  EXPECT_EQ(mean.value, 2);
  EXPECT_TRUE(std::isinf(mean.low) && std::isinf(mean.high));
}

TEST(Proportion, IsWilsonsInterval) {
  const Estimate share = proportion(81, 263);  // Newcombe (1998), table II.
  EXPECT_NEAR(share.low, 0.2553, 5e-5);
  EXPECT_NEAR(share.high, 0.3662, 5e-5);
  EXPECT_EQ(proportion(0, 20).low, 0);
  EXPECT_NEAR(proportion(0, 20).high, 0.1611, 5e-5);
  EXPECT_EQ(proportion(20, 20).high, 1);
}

TEST(Flips, GiveMcNemarsExactTest) {
  EXPECT_DOUBLE_EQ((Flips{200, 5, 0}.p_value()), 0.0625);
  EXPECT_NEAR((Flips{200, 10, 15}.p_value()), 0.42435622215271, 1e-12);
  EXPECT_EQ((Flips{200, 0, 0}.p_value()), 1);
  EXPECT_FALSE((Flips{200, 6, 0}.is_noise()));
}

TEST(Flips, FiveAnswersInTwoHundredAreNoiseHoweverTheyFall) {
  for (std::size_t gained = 0; gained <= 60; ++gained) {  // 65 right against 60.
    const Flips flips{200, gained + 5, gained};
    EXPECT_TRUE(flips.is_noise());
    EXPECT_DOUBLE_EQ(flips.net_loss().value, 0.025);
  }
}

TEST(Flips, TheIntervalHoldsZeroWheneverTheDifferenceIsNoise) {
  for (std::size_t lost = 0; lost <= 100; ++lost) {
    for (std::size_t gained = 0; gained <= 100; gained += 4) {
      const Flips flips{200, lost, gained};
      const Estimate loss = flips.net_loss();
      EXPECT_TRUE(loss.low < loss.value && loss.value < loss.high);
      EXPECT_EQ(flips.is_noise(), loss.low <= 0 && loss.high >= 0) << lost << " " << gained;
    }
  }
}

TEST(LoadFigures, CountTokensAndTimeChunks) {
  const std::vector<Trace> run{
      {.sent = 1, .chunks = {1.2, 1.26, 1.28}, .ended = 2, .input_tokens = 7, .output_tokens = 5}};
  const LoadFigures figures(run);
  EXPECT_NEAR(figures.ttft_ms.mean(), 200, 1e-9);
  EXPECT_NEAR(figures.tpot_ms.mean(), 20, 1e-9);
  EXPECT_NEAR(figures.end_to_end_ms.mean(), 280, 1e-9);
  EXPECT_NEAR(figures.chunk_gaps_ms.maximum(), 60, 1e-9);
  EXPECT_EQ(figures.chunk_gaps_ms.size(), 2);
  EXPECT_EQ(figures.output_tokens_per_second(), 2.5);
  EXPECT_EQ(figures.total_tokens_per_second(), 6);
}

TEST(LoadFigures, KeepFailuresAndLoneTokensOutOfTheAverages) {
  const std::vector<Trace> run{
      {.chunks = {1}, .ended = 1, .input_tokens = 3, .output_tokens = 1},
      {.chunks = {3, 4}, .ended = 4, .input_tokens = 9, .output_tokens = 2, .error = "cut off"}};
  const LoadFigures figures(run);
  EXPECT_EQ(figures.completed, 1);
  EXPECT_EQ(figures.failed, 1);
  EXPECT_EQ(figures.ttft_ms.maximum(), 1000);
  EXPECT_TRUE(figures.tpot_ms.empty());
  EXPECT_EQ(figures.total_tokens_per_second(), 1);
}

}  // namespace
}  // namespace assay
