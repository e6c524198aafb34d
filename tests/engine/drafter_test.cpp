#include "engine/drafter.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "engine/draft_price.h"
#include "engine/tokens.h"

namespace assay {
namespace {

Tokens random_tokens(int count, int vocabulary, std::mt19937& random) {
  Tokens tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % vocabulary);
  return tokens;
}

/// The cost of saying `reply` with speculation, as a share of the cost without.
double relative_cost(Tokens tokens, const Tokens& reply, double price) {
  Drafter drafter(static_cast<int>(tokens.size()));
  double cost = 0;
  for (auto next = reply.begin(); next != reply.end();) {
    const Tokens draft = drafter.draft(tokens, static_cast<int>(reply.end() - next) - 1, price);
    cost += 1 + price * static_cast<double>(draft.size());
    const auto end = std::mismatch(draft.begin(), draft.end(), next).second + 1;
    tokens.insert(tokens.end(), next, end);
    next = end;
  }
  return cost / static_cast<double>(reply.size());
}

TEST(Drafter, CopiesTheLongestMatchRatherThanTheLatest) {
  const Tokens tokens{1, 2, 3, 4, 5, 9, 3, 8, 1, 2, 3};
  EXPECT_EQ(Drafter(8).draft(tokens, 2, 0), Tokens({4, 5}));
}

TEST(Drafter, ResumesACopyAfterAnEdit) {
  // 5 is followed by 6 in the passage that is being copied, and by 99 later on.
  const Tokens tokens{0, 1, 2, 3, 4,  5, 6, 7, 50, 51, 52, 53, 54, 55, 56, 57, 58, 5, 99,  // Prompt
                      0, 1, 2, 3, 40, 5};
  EXPECT_EQ(Drafter(19).draft(tokens, 2, 0), Tokens({6, 7}));
}

TEST(Drafter, DraftsLessAtAHigherPrice) {
  const Tokens tokens{1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2};
  EXPECT_GT(Drafter(9).draft(tokens, 7, 0.02).size(), 3);
  EXPECT_TRUE(Drafter(9).draft(tokens, 7, 0.9).empty());
}

TEST(Drafter, SavesMostOfACopyWithEdits) {
  Tokens edited = counting(0, 300);
  for (int i = 25; i < 300; i += 25) edited[i] += 1000;
  EXPECT_LT(relative_cost(counting(0, 300), edited, 0.05), 0.3);
}

TEST(Drafter, CostsLittleWhereMatchesMeanNothing) {
  for (const int vocabulary : {2, 5, 30, 1000}) {
    std::mt19937 random(vocabulary);
    const Tokens prompt = random_tokens(500, vocabulary, random);
    const Tokens reply = random_tokens(1000, vocabulary, random);
    for (const double price : {0.05, 0.3, 0.9}) {
      EXPECT_LT(relative_cost(prompt, reply, price), 1.03) << vocabulary << " at " << price;
    }
  }
}

TEST(Drafter, DraftsOnlyPairsThatOccurredAndKeepsNoTraceOfThem) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    const int vocabulary = 1 + static_cast<int>(seed % 7);
    Tokens tokens = random_tokens(1 + static_cast<int>(seed), vocabulary, random);
    const int prompt = static_cast<int>(tokens.size());
    Drafter drafter(prompt);
    for (int step = 0; step < 20; ++step) {
      const int most = static_cast<int>(random() % 16);
      const Tokens draft = drafter.draft(tokens, most, 0.01);
      ASSERT_LE(std::ssize(draft), std::min(most, Drafter::kLongestDraft)) << seed;
      ASSERT_EQ(draft, Drafter(prompt).draft(tokens, most, 0.01)) << seed;
      for (Token before = tokens.back(); const Token guess : draft) {
        const Tokens pair{std::exchange(before, guess), guess};
        ASSERT_FALSE(std::ranges::search(tokens, pair).empty()) << seed;
      }
      tokens.push_back(static_cast<Token>(random() % vocabulary));
    }
  }
}

/// Steps on a machine with 5% of jitter, a stall now and then, and a growing context.
void run_steps(DraftPrice& learner, int sequences, double price, int steps) {
  std::mt19937 random(sequences);
  for (int step = 0; step < steps; ++step) {
    const int drafted = static_cast<int>(random() % 12);
    const double jitter = 0.95 + static_cast<double>(random() % 100) / 1000;
    const double stall = random() % 10 == 0 ? 5 : 1;
    const double time = (sequences + price * drafted) * jitter * stall * (1 + step / 500.0);
    learner.observe({sequences, drafted}, DraftPrice::Seconds(time));
  }
}

TEST(DraftPrice, IsLearnedThroughNoiseForEachSizeOfBatch) {
  DraftPrice learner;
  run_steps(learner, 1, 0.04, 40);
  run_steps(learner, 8, 0.3, 200);
  EXPECT_NEAR(learner.among(1), 0.04, 0.02);
  EXPECT_NEAR(learner.among(8), 0.3, 0.1);
  run_steps(learner, 1, 0.7, 200);
  EXPECT_NEAR(learner.among(1), 0.7, 0.2);
}

TEST(DraftPrice, StaysLowEnoughForSureGuesses) {
  DraftPrice learner;
  run_steps(learner, 1, 3, 100);
  EXPECT_LT(learner.among(1), 1);
  EXPECT_LT(learner.among(100000), 1);
}

TEST(DraftPrice, IgnoresStepsThatDifferInMoreThanDrafts) {
  DraftPrice learner;
  learner.observe({.sequences = 3, .drafted = 0}, DraftPrice::Seconds(1));
  learner.observe({.sequences = 4, .drafted = 5}, DraftPrice::Seconds(9));
  learner.observe({.sequences = 4, .drafted = 9, .has_prompts = true}, DraftPrice::Seconds(99));
  learner.observe({.sequences = 4, .drafted = 0}, DraftPrice::Seconds(1));
  EXPECT_EQ(learner.among(4), DraftPrice().among(4));
}

}  // namespace
}  // namespace assay
