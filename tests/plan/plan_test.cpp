#include <gmock/gmock.h>

#include <algorithm>

#include "plan/draft.h"
#include "support/logits.h"
#include "support/refusal.h"
#include "support/tiny_model.h"

namespace assay::testing {
namespace {

Plan plan_of(const TinyModel& model, std::string_view method = "none") {
  return make_plan({.model_dir = model.path(), .quant = {std::string(method)}});
}

TensorToWrite& named(Tensors& tensors, std::string_view name) {
  return *std::ranges::find(tensors, name, &TensorToWrite::name);
}

TEST(Plan, CountsTrueBits) {
  const TinyModel model({{"hidden_size", "128"},
                         {"intermediate_size", "128"},
                         {"head_dim", "64"},
                         {"num_attention_heads", "2"}});
  EXPECT_EQ(plan_of(model).bits_per_weight(), 16);
  EXPECT_EQ(plan_of(model, "q8").bits_per_weight(), 8 + 32.0 / 128);
  EXPECT_EQ(plan_of(model, "q4").matrices()[1].bytes(), 128 * (128 * 4.5 + 32) / 8);
}

TEST(Plan, LightLlmsMethodLeavesTheVocabularyAlone) {
  const Plan plan = plan_of(TinyModel(), "w8a8");
  EXPECT_EQ(plan.matrices().size(), 2 * 7 + 1);
  EXPECT_EQ(plan.matrices().back().format, (Format{{Element::kInt8}, {Element::kInt8}}));
  EXPECT_EQ(plan.matrices().front().method, "none");
  EXPECT_EQ(plan.matrices().front().format, unquantized(Element::kBFloat16));
}

TEST(Plan, EveryMethodRunsOnEveryFamilyAndStaysNearTheOriginal) {
  for (const char* family : {"\"llama\"", "\"qwen2\"", "\"qwen3\""}) {
    const TinyModel model(
        {{"model_type", family}, {"attention_bias", "true"}, {"mlp_bias", "true"}});
    const std::vector<float> exact = logits_of(plan_of(model));
    for (const Method& method : methods()) {
      if (!method.checkpoint.empty()) continue;
      const std::vector<float> logits = logits_of(plan_of(model, method.name));
      const double cosine = dot(exact, logits) / std::sqrt(dot(exact, exact) * dot(logits, logits));
      const bool narrow = method.layers && bits_of(method.layers->weights.element) < 8;
      const bool fp8 = method.layers && method.layers->weights.element == Element::kFloat8;
      const bool both = narrow && bits_of(method.layers->activations.element) < 8;
      EXPECT_GT(cosine, both     ? 0.85
                        : narrow ? 0.95
                        : fp8    ? 0.99
                                 : 0.999)
          << family << ' ' << method.name;
    }
  }
}

TEST(Plan, RefusesSettingsThatWouldBeIgnored) {
  const std::vector<std::array<std::string, 3>> cases{
      {"model_type", R"("mamba")", "unknown architecture 'mamba'; assay runs llama, qwen2, qwen3"},
      {"architectures", R"(["LlamaForSequenceClassification"])", "LlamaForCausalLM"},
      {"hidden_act", R"("gelu")", R"("gelu" is not supported)"},
      {"use_sliding_window", "true", "sliding-window"},
      {"is_causal", "false", "bidirectional"},
      {"rope_parameters", R"({"rope_type": "yarn"})", R"("yarn" is not supported)"},
      {"layer_types", R"(["full_attention", "sliding_attention"])",
       R"("sliding_attention" is not supported)"},
      {"rope_scaling", R"({"rope_type": "yarn"})", R"("yarn" is not supported)"},
      {"rope_scaling", R"({"type": "llama3"})", "factor"},
      {"rope_theta", "0", "expected a positive number, got 0"},
      {"partial_rotary_factor", "0.5", "only 1"},
      {"quantization_config", R"({"quant_method": "hqq"})", "is not supported"},
      {"num_key_value_heads", "4", "does not divide"},
      {"head_dim", "21", "is odd"},
      {"head_dim", "512", "1 to 256"},
      {"num_hidden_layers", "0", "from 1 to 1024, got 0"},
      {"hidden_size", "null", "expected an integer from 1 to 131072, got null"},
  };
  for (const auto& [key, value, reason] : cases) {
    TinyModel model({{"max_window_layers", "1"}, {"rope_scaling", "{}"}});
    model.configure({{key, value}});
    EXPECT_THAT([&] { plan_of(model); }, refused_with("config.json", key, reason));
  }
}

TEST(Plan, ListsEveryFaultOfTheConfiguration) {
  TinyModel model;
  model.configure({{"architectures", R"(["LlamaModel"])"},
                   {"hidden_act", R"("gelu")"},
                   {"vocab_size", "-1"},
                   {"head_dim", "21"},
                   {"num_key_value_heads", "4"},
                   {"rope_theta", "0"},
                   {"rope_scaling", R"({"type": "llama3"})"},
                   {"mlp_bias", "1"}});
  EXPECT_THAT([&] { plan_of(model); },
              refused_with("LlamaModel", "gelu", "vocab_size", "is odd", "does not divide",
                           "rope_theta", "low_freq_factor", "high_freq_factor", "mlp_bias"));
}

TEST(Plan, RefusesAFractionOfALayer) {
  TinyModel model;
  model.configure({{"use_sliding_window", "true"}, {"max_window_layers", "30.5"}});
  EXPECT_THAT([&] { plan_of(model); }, refused_with("max_window_layers: expected an integer"));
}

TEST(Plan, ListsEveryTensorThatDoesNotFit) {
  TinyModel model;
  model.edit_tensors([](Tensors& tensors) {
    named(tensors, "model.norm.weight").name = "extra.weight";
    named(tensors, "model.layers.1.mlp.up_proj.weight").shape = {72, 150};
    named(tensors, "model.layers.0.mlp.up_proj.weight").dtype = "I16";
  });
  EXPECT_THAT([&] { plan_of(model); },
              refused_with("'model.norm.weight' is missing", "'extra.weight' has no place",
                           "has shape [72, 150], not [150, 72]", "is I16"));
}

TEST(Plan, AcceptsSettingsThatChangeNothing) {
  TinyModel model;
  const std::vector<float> plain = logits_of(plan_of(model));
  model.configure({{"use_sliding_window", "true"},
                   {"max_window_layers", "2"},
                   {"rope_scaling", R"({"type": "dynamic", "factor": 2})"}});
  EXPECT_EQ(logits_of(plan_of(model)), plain);
}

TEST(Plan, TiedWeightsMayBeStoredUnderEitherNameOrBoth) {
  TinyModel model;
  const std::vector<float> expected = logits_of(plan_of(model, "q8"));
  model.edit_tensors([](Tensors& tensors) { tensors.front().name = "lm_head.weight"; });
  EXPECT_EQ(logits_of(plan_of(model, "q8")), expected);
  model.edit_tensors([](Tensors& tensors) {
    tensors.push_back(tensors.front());
    tensors.back().name = "model.embed_tokens.weight";
  });
  EXPECT_EQ(logits_of(plan_of(model, "q8")), expected);
}

TEST(Plan, ALoadedModelNoLongerNeedsItsFiles) {
  WorkerPool pool(1);
  for (const Method& method : methods()) {
    if (!method.checkpoint.empty()) continue;
    const TinyModel files({{"tie_word_embeddings", "false"}});
    const Plan plan = plan_of(files, method.name);
    const auto model = plan.load(pool);
    const std::vector<float> before = logits_of(*model);
    std::filesystem::resize_file(files.path() / "model.safetensors", 0);
    EXPECT_EQ(logits_of(*model), before);
  }
}

TEST(Plan, AnUntiedHeadMustBeStored) {
  TinyModel model;
  model.configure({{"tie_word_embeddings", "false"}});
  EXPECT_THAT([&] { plan_of(model); }, refused_with("'lm_head.weight' is missing"));
}

TEST(Plan, WeightsThatAreNotFiniteAreRefused) {
  for (const char* name :
       {"model.layers.1.mlp.down_proj.weight", "model.layers.0.self_attn.v_proj.weight"}) {
    TinyModel model;
    model.edit_tensors(
        [&](Tensors& tensors) { named(tensors, name).bytes.replace(10, 2, "\xC0\x7F"); });
    for (const Method& method : methods()) {
      if (!method.checkpoint.empty()) continue;
      EXPECT_THAT([&] { logits_of(plan_of(model, method.name)); }, refused_with(name, "NaN"));
    }
  }
}

TEST(Plan, RefusesACacheThatCannotFit) {
  const TinyModel model({{"num_key_value_heads", "6"}, {"head_dim", "256"}});
  EXPECT_THAT([&] { make_plan({.model_dir = model.path(), .cache_tokens = 1 << 30}); },
              refused_with("do not fit", "--max_total_token_num"));
}

}  // namespace
}  // namespace assay::testing
