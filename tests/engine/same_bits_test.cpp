// The promise, from end to end: real kernels, cache, scheduler and sampler, for every method.

#include <gtest/gtest.h>

#include <latch>
#include <random>

#include "engine/blocking.h"
#include "engine/deployment.h"
#include "support/every_isa.h"
#include "support/tiny_model.h"
#include "support/tiny_tokenizer.h"

namespace assay::testing {
namespace {

std::vector<Token> random_tokens(std::size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % 256);
  return tokens;
}

Request request_for(std::vector<Token> prompt, float temperature) {
  return {.prompt = std::move(prompt),
          .sampling = {.temperature = temperature, .top_p = 0.9F, .seed = 7},
          .max_new_tokens = 12,
          .ignore_eos = true,
          .logprobs = 3};
}

class SameBits : public ::testing::TestWithParam<Method> {
 protected:
  SameBits() { write_tiny_tokenizer(model_.path()); }

  std::unique_ptr<Deployment> deploy(int threads, EngineOptions options = {},
                                     int cache_tokens = 8192) const {
    const Preflight preflight(
        {.model_dir = model_.path(), .method = &GetParam(), .cache_tokens = cache_tokens});
    return std::make_unique<Deployment>(preflight, threads, options);
  }

  /// The probe's result from the middle of `others` requests, some of which share its beginning.
  Update among(Engine& engine, unsigned others) const {
    std::vector<Request> requests;
    for (unsigned i = 0; i < others; ++i) {
      std::vector<Token> prompt = random_tokens(1 + i * 7 % 40, i);
      if (i % 8 == 0)
        prompt.insert(prompt.begin(), probe_.prompt.begin(), probe_.prompt.begin() + 90 + i);
      requests.push_back(request_for(std::move(prompt), static_cast<float>(i % 2)));
    }
    requests.insert(requests.begin() + others / 2, probe_);
    return run_all(engine, std::move(requests))[others / 2];
  }

  const TinyModel model_{{{"model_type", "\"qwen3\""}}};
  // Its output crosses the end of a page and of an attention span.
  const Request probe_ = request_for(random_tokens(250, 1000), 0.8F);
};

TEST_P(SameBits, WhateverElseTheEngineDoes) {
  const Update alone = among(deploy(1, {.share_prefixes = false})->engine(), 0);
  ASSERT_EQ(alone.tokens.size(), 12);

  EXPECT_EQ(among(deploy(2)->engine(), 0).tokens, alone.tokens) << "on two threads";
  EXPECT_EQ(among(deploy(2)->engine(), 8).tokens, alone.tokens) << "among 8";
  EXPECT_EQ(among(deploy(3)->engine(), 64).tokens, alone.tokens) << "among 64";

  const auto deployment = deploy(2);
  for (const Update& copy : run_all(deployment->engine(), std::vector(8, probe_))) {
    EXPECT_EQ(copy.tokens, alone.tokens) << "as one of 8 copies";
  }
  const Update again = among(deployment->engine(), 0);
  EXPECT_EQ(again.cached_tokens, 249);
  EXPECT_EQ(again.tokens, alone.tokens) << "cached";
}

TEST_P(SameBits, InChunksAmongOthersOnEveryIsa) {
  on_every_isa([&] {
    EXPECT_EQ(among(deploy(2, {.max_batch_tokens = 17})->engine(), 8).tokens,
              among(deploy(1)->engine(), 0).tokens);
  });
}

TEST_P(SameBits, AfterPreemption) {
  // Both prompts fit in the five pages, but not once the older one's output needs another.
  const auto deployment = deploy(1, {.share_prefixes = false}, 5 * kPageTokens);
  Engine& engine = deployment->engine();
  Update younger;
  std::size_t progress_when_older_ended = 0;
  std::latch ended(1);
  std::vector<Engine::Ticket> tickets;
  // Submitted from the engine's own thread, they start in the same step.
  const auto submit_both = [&](const Update& /*update*/) {
    tickets.push_back(
        engine.submit(request_for(random_tokens(60, 1), 0), [&](const Update& update) {
          if (update.finish) progress_when_older_ended = younger.tokens.size();
        }));
    tickets.push_back(engine.submit(probe_, [&](Update update) {
      append(younger, std::move(update));
      if (younger.finish) ended.count_down();
    }));
  };
  const Engine::Ticket trigger = engine.submit({.prompt = {1}, .max_new_tokens = 1}, submit_both);
  ended.wait();
  EXPECT_EQ(progress_when_older_ended, 5);
  EXPECT_EQ(younger.tokens, among(deploy(1)->engine(), 0).tokens);
}

TEST_P(SameBits, ScoringATextAgreesWithGeneratingIt) {
  const auto deployment = deploy(2);
  const Update generated = run_to_end(deployment->engine(), probe_);
  Request scoring = probe_;
  for (const ScoredToken& token : generated.tokens) scoring.prompt.push_back(token.token);
  scoring.max_new_tokens = 0;
  scoring.score_prompt = true;
  const std::vector<ScoredToken> scores = run_to_end(deployment->engine(), scoring).prompt_scores;
  ASSERT_EQ(scores.size(), scoring.prompt.size() - 1);
  EXPECT_EQ(std::vector(scores.end() - 12, scores.end()), generated.tokens);
}

INSTANTIATE_TEST_SUITE_P(EveryMethod, SameBits,
                         ::testing::ValuesIn(methods().begin(), methods().end()),
                         [](const auto& test) { return std::to_string(test.index); });

}  // namespace
}  // namespace assay::testing
