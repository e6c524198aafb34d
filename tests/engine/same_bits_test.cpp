// The promise, from end to end: real kernels, cache, scheduler and sampler, for every method.

#include <gtest/gtest.h>

#include <latch>
#include <random>
#include <ranges>

#include "engine/blocking.h"
#include "engine/deployment.h"
#include "support/cache_scales.h"
#include "support/every_isa.h"
#include "support/logits.h"
#include "support/quantized_model.h"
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

/// The probe's result from the middle of `others` requests, some of which share its beginning.
Update among(Engine& engine, const Request& probe, unsigned others) {
  std::vector<Request> requests;
  for (unsigned i = 0; i < others; ++i) {
    std::vector<Token> prompt = random_tokens(1 + i * 7 % 40, i);
    const std::size_t shared = i % 8 == 0 ? std::min<std::size_t>(90 + i, probe.prompt.size()) : 0;
    prompt.insert(prompt.begin(), probe.prompt.begin(), probe.prompt.begin() + shared);
    requests.push_back(request_for(std::move(prompt), static_cast<float>(i % 2)));
  }
  requests.insert(requests.begin() + others / 2, probe);
  return run_all(engine, std::move(requests))[others / 2];
}

TEST(MethodTable, EveryNameGeneratesTheSameBitsOnEveryFamily) {
  // Rows end within a group of 128, 64, 32 or 16, and keys and values are 16 rows of a block.
  const std::vector<std::array<std::string, 3>> families{
      {"\"llama\"", "576", "96"}, {"\"qwen2\"", "136", "200"}, {"\"qwen3\"", "50", "130"}};
  const Request probe = request_for(random_tokens(20, 1000), 0.8F);
  for (const auto& [family, hidden, intermediate] : families) {
    const TinyModel::Settings shape{{"model_type", family},
                                    {"hidden_size", hidden},
                                    {"intermediate_size", intermediate},
                                    {"num_hidden_layers", "1"},
                                    {"num_attention_heads", "3"},
                                    {"num_key_value_heads", "1"},
                                    {"head_dim", "16"},
                                    {"attention_bias", "true"}};
    const TinyModel plain(shape);
    TinyModel awq(shape);
    save_as_awq(awq, 128);
    write_tiny_tokenizer(plain.path());
    write_tiny_tokenizer(awq.path());

    for (const Method& method : methods()) {
      const auto run = [&](std::string_view name, int threads, int batch_tokens, unsigned others) {
        const ModelOptions options{.model_dir = (method.checkpoint.empty() ? plain : awq).path(),
                                   .quant = {std::string(name)},
                                   .hardware_platform = std::string(name_of(tested_platform())),
                                   .cache_tokens = 1024};
        Deployment deployment(preflight(options), threads, {.max_batch_tokens = batch_tokens});
        return among(deployment.engine(), probe, others).tokens;
      };
      const std::vector<ScoredToken> alone = run(method.name, 1, 512, 0);
      ASSERT_EQ(alone.size(), 12) << family << ' ' << method.name;
      std::vector<std::string_view> names = method.aliases;
      names.push_back(method.name);
      for (const std::string_view name : names) {
        EXPECT_EQ(run(name, 2, 7, 3), alone) << family << ' ' << name;
      }
    }
  }
}

/// One way to run the model.
struct Variant {
  std::string name;
  ModelOptions options;
  std::string yaml;
  void (*prepare)(TinyModel&) = [](TinyModel&) {};
};

void PrintTo(const Variant& variant, std::ostream* out) { *out << variant.name; }

// Parts of fused matrices differ, and the head parts from the embedding.
constexpr const char* kMixed = R"(quant_type: fp8w8a8-b128
mix_bits:
  - {name: k_proj, quant_type: NVFP4}
  - {name: v_proj, quant_type: none, layer_nums: [1]}
  - {name: gate_proj, quant_type: q4}
  - {name: up_proj, quant_type: W4A16, layer_nums: [0]}
  - {name: lm_head, quant_type: fp8w8a8-pt}
)";

/// An alias is its method's row, so it needs no turn of its own.
std::vector<Variant> variants() {
  std::vector<Variant> all{
      {"mixed", {}, kMixed},
      {"float16", {.quant = {"W8A16"}, .data_type = "float16"}},
      {"fp8kv", {}, "", add_cache_scales},
      {"int8kv", {.llm_kv_type = "int8kv"}},
      {"int4kv_mixed", {.llm_kv_type = "int4kv", .llm_kv_quant_group_size = 16}, kMixed}};
  for (const Method& method : methods()) {
    all.push_back({std::string(method.name), {.quant = {std::string(method.name)}}});
    std::ranges::replace(all.back().name, '-', '_');
    if (!method.checkpoint.empty()) all.back().prepare = [](TinyModel& it) { save_as_awq(it); };
  }
  return all;
}

class SameBits : public ::testing::TestWithParam<Variant> {
 protected:
  SameBits() {
    GetParam().prepare(model_);
    write_tiny_tokenizer(model_.path());
  }

  ModelOptions options_on(Platform platform) const {
    ModelOptions options = GetParam().options;
    options.model_dir = model_.path();
    options.hardware_platform = name_of(platform);
    if (!GetParam().yaml.empty()) options.quant.cfg = scratch_.write("mix.yaml", GetParam().yaml);
    return options;
  }

  std::unique_ptr<Deployment> deploy(int threads, EngineOptions engine = {},
                                     int cache_tokens = 8192) const {
    ModelOptions options = options_on(tested_platform());
    options.cache_tokens = cache_tokens;
    return std::make_unique<Deployment>(preflight(options), threads, engine);
  }

  Update among(Engine& engine, unsigned others) const {
    return testing::among(engine, probe_, others);
  }

  const TempDir scratch_;
  TinyModel model_{{{"model_type", "\"qwen3\""}}};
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

TEST_P(SameBits, WithSpeculation) {
  // Rewarding what it has said makes even a random model repeat itself.
  Request request = request_for(random_tokens(50, 1000), 0.8F);
  request.sampling.top_k = 6;
  request.sampling.presence_penalty = -1;
  request.max_new_tokens = 60;
  const Update plain = run_to_end(deploy(1)->engine(), request);

  const auto deployment = deploy(2, {.speculate = true, .draft_price = 0});
  std::vector<Token> text = request.prompt;
  std::size_t right = 0;
  int wrong = 0;
  const auto count_guesses = [&](const Update& update) {
    // At no price, a token that has occurred before is always followed by a guess.
    if (update.tokens.size() == 1 && std::ranges::count(text, text.back()) > 1) ++wrong;
    right += update.tokens.size() - 1;
    for (const ScoredToken& token : update.tokens) text.push_back(token.token);
  };
  EXPECT_EQ(run_to_end(deployment->engine(), request, count_guesses).tokens, plain.tokens);
  EXPECT_GT(right, 0);
  EXPECT_GT(wrong, 3) << "the first step, the last and the end of a page have no room for one";
  EXPECT_EQ(testing::among(deployment->engine(), request, 8).tokens, plain.tokens);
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

TEST_P(SameBits, WhetherOrNotAGreedyRequestAsksForLogprobs) {
  Request request = request_for(random_tokens(30, 1000), 0);
  request.max_new_tokens = 40;
  const auto deployment = deploy(1, {.speculate = true, .draft_price = 0});
  const auto generated = [&] {
    return run_to_end(deployment->engine(), request).tokens |
           std::views::transform(&ScoredToken::token) | std::ranges::to<std::vector>();
  };
  const std::vector<Token> with = generated();
  request.logprobs.reset();
  EXPECT_EQ(generated(), with);
}

// Any difference in rounding moves some activations to another code, and those move others. So
// two right backends differ by up to what quantization itself changes.
TEST_P(SameBits, AGpusLogitsAreTheCpusButForRounding) {
  if (!on_gpu()) GTEST_SKIP() << "set ASSAY_TEST_PLATFORM=cuda";
  const std::vector<float> cpu = logits_of(make_plan(options_on(Platform::kCpu)));
  const auto distance = [&](std::vector<float> other) {
    std::ranges::transform(other, cpu, other.begin(), std::minus());
    return std::sqrt(dot(other, other) / dot(cpu, cpu));
  };
  const double gpu = distance(logits_of(make_plan(options_on(Platform::kCuda))));
  const double unquantized = distance(logits_of(make_plan({.model_dir = model_.path()})));
  fmt::print("{}: {:.4f} from the CPU, which is {:.4f} from the checkpoint\n", GetParam().name, gpu,
             unquantized);
  EXPECT_LT(gpu, 0.01 + 0.75 * unquantized);
}

INSTANTIATE_TEST_SUITE_P(EveryMethodAndCache, SameBits, ::testing::ValuesIn(variants()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace assay::testing
