// From flags and YAML to each matrix's method, or to a refusal.

#include <gmock/gmock.h>

#include "plan/draft.h"
#include "support/cache_scales.h"
#include "support/logits.h"
#include "support/refusal.h"

namespace assay::testing {
namespace {

namespace fs = std::filesystem;
using enum Element;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

using Messages = std::vector<std::string>;

struct Verdict {
  Messages errors;
  Messages notes;
  std::optional<Plan> plan;
};

Verdict judge(const ModelOptions& options, Purpose purpose = Purpose::kCheck) {
  Findings findings;
  Draft draft = draft_plan(options, purpose, findings);
  Verdict verdict{{}, findings.notes, std::move(draft.plan)};
  try {
    findings.faults.refuse_if_any();
  } catch (const InputErrors& errors) {
    verdict.errors = errors.messages();
  }
  return verdict;
}

template <class... Parts>
auto has(const Parts&... parts) {
  return AllOf(HasSubstr(parts)...);
}

/// Matches exactly one message.
template <class... Parts>
auto says(const Parts&... parts) {
  return ElementsAre(has(parts...));
}

const PlannedMatrix& matrix(const Plan& plan, std::string_view name) {
  for (const PlannedMatrix& it : plan.matrices()) {
    if (it.weight.name.contains(name)) return it;
  }
  fail("no matrix {}", name);
}

class Configuration : public ::testing::Test {
 protected:
  std::string file(std::string_view text) const { return scratch_.write("mix.yaml", text); }

  ModelOptions::Quantization mix(std::string_view fallback, std::string_view entries) const {
    return {.cfg = file(fmt::format("quant_type: {}\nmix_bits: [{}]", fallback, entries))};
  }

  Verdict on_model(ModelOptions options) const {
    options.model_dir = model_.path();
    return judge(options);
  }

  Plan plan_of(ModelOptions options) const {
    options.model_dir = model_.path();
    return make_plan(options);
  }

  TinyModel model_;
  TempDir scratch_;
};

TEST_F(Configuration, TheLastEntryThatCoversAMatrixWins) {
  const Plan plan = plan_of({.quant = mix("w8a8", R"({name: kv_proj, quant_type: q4},
      {name: k_proj, quant_type: NONE, layer_nums: [1, 1]},
      {name: up_proj, quant_type: q4}, {name: gate_up_proj, quant_type: q8, layer_nums: [0]})")});
  for (const auto& [name, method, reason] :
       std::vector<std::array<std::string, 3>>{{"0.self_attn.q", "w8a8", "--quant_cfg"},
                                               {"0.self_attn.k", "q4", "mix_bits[0]"},
                                               {"1.self_attn.k", "none", "mix_bits[1]"},
                                               {"1.self_attn.v", "q4", "mix_bits[0]"},
                                               {"0.mlp.up", "q8", "mix_bits[3]"},
                                               {"1.mlp.up", "q4", "mix_bits[2]"},
                                               {"1.mlp.gate", "w8a8", "--quant_cfg"},
                                               {"embed_tokens", "none", "w8a8 leaves it"}}) {
    EXPECT_EQ(matrix(plan, name).method, method) << name;
    EXPECT_EQ(matrix(plan, name).reason, reason) << name;
  }
}

TEST_F(Configuration, AnExplicitChoiceWinsEvenWhenItEqualsTheDefault) {
  const Plan usual = plan_of({.quant = {"q4"}});
  const Plan plan = plan_of({.quant = mix("q4", "{name: lm_head, quant_type: q4}")});
  EXPECT_EQ(matrix(plan, "embed_tokens").format.weights.element, kInt8);
  EXPECT_EQ(matrix(plan, "lm_head").format.weights.element, kInt4);
  EXPECT_EQ(plan.weight_bytes(), usual.weight_bytes() + matrix(plan, "lm_head").bytes());
  EXPECT_NE(logits_of(plan), logits_of(usual));
}

TEST_F(Configuration, ATiedPairWithOneFormatStaysOneMatrix) {
  const Plan plan = plan_of({.quant = mix("none", R"({name: lm_head, quant_type: W8A16},
                                                     {name: embed_tokens, quant_type: W8A16})")});
  EXPECT_THAT(plan.matrices(), SizeIs(15));
  EXPECT_EQ(matrix(plan, "embed_tokens").format.weights.element, kInt8);
}

TEST_F(Configuration, WhatHasNoEffectIsNoted) {
  ModelOptions options{.quant = mix("q8", R"(
{name: o_proj, quant_type: q4, layer_nums: []},
{name: q_proj, quant_type: q4, layer_nums: [0, 01]}, {name: q_proj, quant_type: none},
{name: k_proj, quant_type: q4}, {name: kv_proj, quant_type: none})"),
                       .llm_kv_quant_group_size = 8};
  options.quant.type = "w8a8";
  const auto without_model = {
      has("01 as 1", "layer_nums[1]"), has("q8 replaces", "w8a8"), has("group_size", "no effect"),
      has("mix.yaml:3:1: mix_bits[0]", "empty layer_nums"), has("mix_bits[1]", "later entries")};
  EXPECT_THAT(judge(options).notes, ::testing::ElementsAreArray(without_model));
  const Verdict verdict = on_model(options);
  EXPECT_THAT(verdict.notes, AllOf(SizeIs(6), Contains(has("mix_bits[3]", "later entries"))));
  EXPECT_EQ(matrix(verdict.plan.value(), "o_proj").method, "q8");
  EXPECT_THAT(on_model({.quant = {"W8A8-vllm", file("quant_type: w8a8")}}).notes, IsEmpty());
}

TEST_F(Configuration, EachFaultOfAFileHasItsPlaceItsValueAndAWayOut) {
  const std::string path = file(R"(quant_type: w8a9
mixbits: []
mix_bits:
  - quant_type: none
  - {name: down_proj, quant_type: none, layer_nums: null}
  - {name: dwon_proj, quant_type: true, layer_num: [0]}
  - {name: o_proj, quant_type: none, layer_nums: ["1", 1.0, -1, 3, 2]}
  - {name: qkv_proj, quant_type: FP8}
  - {name: lm_head, quant_type: ao-w8a16, layer_nums: [0], name: lm_head}
  - down_proj
)");
  const auto at = [&](std::string_view rest) {
    return ::testing::StartsWith(fmt::format("--quant_cfg {}:{}", path, rest));
  };
  EXPECT_THAT(
      on_model({.quant = {.cfg = path}}).errors,
      ::testing::UnorderedElementsAre(
          at("1:13: quant_type: unknown method 'w8a9'; did you mean 'w8a8'?"),
          at("2:1: unknown key 'mixbits'; did you mean 'mix_bits'?"),
          at("4:5: mix_bits[0]: the key 'name' is missing; add it"),
          at("5:53: mix_bits[1].layer_nums: got null; expected a list"),
          at("6:12: mix_bits[2].name: this model has no matrix 'dwon_proj'; did you mean 'down_"),
          at("6:35: mix_bits[2].quant_type: got the boolean true; expected a method"),
          at("6:41: mix_bits[2]: unknown key 'layer_num'; did you mean 'layer_nums'?"),
          at("7:51: mix_bits[3].layer_nums[0]: got the text '1'"),
          at("7:56: mix_bits[3].layer_nums[1]: got the number 1.0"),
          at("7:61: mix_bits[3].layer_nums[2]: got the integer -1"),
          at("7:68: mix_bits[3].layer_nums[4]: this model has no layer 2-3; choose from 0 to 1"),
          at("8:12: mix_bits[4].name: this model has no matrix 'qkv_proj'; write one entry for"),
          at("8:34: mix_bits[4].quant_type: 'FP8' needs calibration"),
          at("9:33: mix_bits[5].quant_type: 'ao-w8a16' is retired and has no successor"),
          at("9:56: mix_bits[5].layer_nums[0]: 'lm_head' is in no layer"),
          at("9:60: mix_bits[5].name: repeats the key"),
          at("10:5: mix_bits[6]: got the text 'down_proj'; expected a mapping")));
}

TEST_F(Configuration, RefusesWhatLightLlmRefuses) {
  for (const char* text :
       {"", "[]", "w8a8", "mix_bits: []", "quant_type:", "quant_type: [none]",
        "{quant_type: none, mix_bits: null}", "{quant_type: none, mix_bits: {}}",
        "{quant_type: none, mix_bits: [{name: '', quant_type: none}]}",
        "{quant_type: none, mix_bits: [{name: 1, quant_type: none}]}",
        "{quant_type: none, mix_bits: [{name: a}]}",
        "{quant_type: none, mix_bits: [{name: a, quant_type: none, layer_nums: 1}]}",
        "{quant_type: none, mix_bits: [{name: a, quant_type: none, layer_nums: [true]}]}"}) {
    EXPECT_THAT(judge({.vit_quant = {.cfg = file(text)}}).errors, says("--vit_quant_cfg /", ":1:"))
        << text;
  }
  EXPECT_THAT(judge({.quant = {.cfg = "absent.yaml"}}).errors,
              says("--quant_cfg absent.yaml: cannot read"));
}

TEST_F(Configuration, AFloodOfFaultsIsCutShort) {
  const std::string entries = fmt::to_string(fmt::join(std::vector(5000, 1), ","));
  EXPECT_THAT(judge({.quant = mix("none", entries)}).errors, SizeIs(Faults::kMost + 1));
}

TEST_F(Configuration, ARefusedNamePointsToOneThatIsOffered) {
  for (const char* name :
       {"vllm-w8a8", "vllm-fp8w8a8", "vllm-fp8w8a8-b128", "deepgemm-fp8w8a8-b128",
        "deepgemm-fp4fp8-b32", "triton-fp8w8a8g128", "triton-fp8w8a8g64", "triton-fp8w8a8-block128",
        "ao-w4a16-64", "ao-w8a8", "ao-fp6w6a16", "no_quant", "fp8", "W4A16_AWQ", "W4A8_AWQ",
        "W4A16_GPTQ"}) {
    const Messages errors = judge({.quant = {name}}).errors;
    ASSERT_THAT(errors, ElementsAre(::testing::ContainsRegex("retired|calibration"))) << name;
    const std::string before = errors[0].substr(0, errors[0].rfind('\''));
    EXPECT_THAT(on_model({.quant = {before.substr(before.rfind('\'') + 1)}}).errors, IsEmpty());
  }
}

TEST_F(Configuration, OnlyTheEffectiveConfigurationIsJudgedAgainstThePlatform) {
  const auto on_musa = [](ModelOptions options) {
    options.hardware_platform = "musa";
    return judge(options).errors;
  };
  EXPECT_THAT(on_musa({.quant = {"awq", file("quant_type: none")}}), IsEmpty());
  EXPECT_THAT(on_musa({.quant = {"gguf", file("quant_type: none")}}), says("Valid names: none"));
  EXPECT_THAT(on_musa({.quant = {"awq"}, .vit_quant = mix("none", "{name: a, quant_type: w8a8}")}),
              ElementsAre(has("--quant_type: 'awq'", "musa; choose from none"),
                          has("--vit_quant_cfg", "mix_bits[0].quant_type: 'w8a8' is not offered")));
  EXPECT_THAT([&] { plan_of({.hardware_platform = "musa"}); }, refused_with("no kernels"));
}

TEST_F(Configuration, AGpuIsRefusedWhatItsKernelsCannotRun) {
  const auto on_cuda = [&](ModelOptions options) {
    options.hardware_platform = "cuda";
    return on_model(options).errors;
  };
  EXPECT_THAT(on_cuda({.quant = {"q4"}, .data_type = "fp16", .llm_kv_type = "int8kv"}), IsEmpty());
  EXPECT_THAT(on_cuda({.quant = {"W8A16"}, .data_type = "fp16"}), IsEmpty());
  EXPECT_THAT(on_cuda({.data_type = "fp32"}), says("float32", "--data_type bf16"));
  EXPECT_THAT(on_cuda({.llm_kv_type = "int8kv", .llm_kv_quant_group_size = 12}),
              says("--llm_kv_quant_group_size", "multiple of 8"));
  EXPECT_THAT(on_model({.mem_fraction = 0.5, .disable_cudagraph = true}).errors,
              ElementsAre(has("--mem_fraction", "cuda"), has("--disable_cudagraph", "cuda")));
  EXPECT_EQ(ModelOptions{.hardware_platform = "cuda"}.baseline().hardware_platform, "cuda");
  if (!unavailable(Platform::kCuda)) return;
  EXPECT_THAT([&] { plan_of({.hardware_platform = "cuda"}); },
              refused_with("--hardware_platform cuda", "Use cpu"));
}

TEST_F(Configuration, AModelWithoutAVisionTowerTakesOnlyNoneForIt) {
  EXPECT_THAT(judge({.vit_quant = {"w8a8"}}).errors, IsEmpty());
  EXPECT_THAT(on_model({.vit_quant = {"w8a8"}}).errors,
              says("--vit_quant_type", "no vision tower"));
  EXPECT_THAT(on_model({.vit_quant = mix("none", "{name: o_proj, quant_type: q8}")}).errors,
              says("mix_bits[0].quant_type", "no vision tower"));
  EXPECT_THAT(on_model({.vit_quant = {"none"}}).errors, IsEmpty());
}

TEST_F(Configuration, TheDataTypeCoversWhatIsNotQuantized) {
  const Plan plan = plan_of({.quant = {"W8A16"}, .data_type = "fp32"});
  EXPECT_EQ(describe(matrix(plan, "embed_tokens").format), "float32 x float32");
  EXPECT_EQ(describe(matrix(plan, "q_proj").format), "int8 x float32");
  EXPECT_NE(logits_of(plan), logits_of(plan_of({.quant = {"W8A16"}})));
  EXPECT_EQ(plan_of({.data_type = "float32"}).bits_per_weight(), 32);

  EXPECT_THAT(on_model({.data_type = "FLOAT16"}).notes, IsEmpty());
  EXPECT_THAT(on_model({.quant = {"q8"}, .data_type = "fp16"}).notes, says("no effect"));
  EXPECT_THAT(judge({.quant = {"BF16"}, .data_type = "bf16"}).errors, IsEmpty());
  EXPECT_THAT(judge({.quant = {"BF16"}, .data_type = "fp16"}).errors, says("'BF16' contradicts"));
  EXPECT_THAT(judge({.data_type = "half"}).errors, says("--data_type", "'half'", "bfloat16"));
}

TEST_F(Configuration, TheCacheTakesItsTypeAndGroup) {
  const Plan plain = plan_of({.llm_kv_type = "none", .cache_tokens = 64});
  const Plan narrow =
      plan_of({.llm_kv_type = "INT4KV", .llm_kv_quant_group_size = 16, .cache_tokens = 64});
  EXPECT_EQ(narrow.cache_format(), (CacheFormat{kInt4, 16}));
  EXPECT_LT(narrow.cache_bytes(), plain.cache_bytes());
  EXPECT_NE(logits_of(narrow), logits_of(plain));
  EXPECT_EQ(plan_of({.llm_kv_type = "int8kv"}).cache_format(), (CacheFormat{kInt8, 8}));

  EXPECT_THAT(judge({.llm_kv_quant_group_size = 16}).errors, says("no effect", "--llm_kv_type"));
  EXPECT_THAT(judge({.llm_kv_type = "fp8kv_sph"}).errors, says("--llm_kv_type", "calibration"));
  EXPECT_THAT(judge({.llm_kv_type = "int8k"}).errors, says("did you mean 'int8kv'?"));
}

TEST_F(Configuration, AnExplicitCacheTypeOverridesTheCheckpoints) {
  const std::vector<float> plain = logits_of(plan_of({}));
  add_cache_scales(model_);
  EXPECT_EQ(plan_of({}).cache_format(), (CacheFormat{kFloat8, CacheFormat::kStatic}));
  EXPECT_NE(logits_of(plan_of({})), plain);
  EXPECT_EQ(logits_of(plan_of({.llm_kv_type = "None"})), plain);
  EXPECT_THAT(on_model({.llm_kv_type = "int8kv"}).notes, says("scales", "unused"));
  EXPECT_EQ(matrix(plan_of({.quant = {"q8"}}), "q_proj").method, "q8");
}

TEST_F(Configuration, AQuantizedCheckpointWinsOverNoneAndRefusesAContradiction) {
  EXPECT_THAT(on_model({.quant = {"awq_marlin"}}).errors, says("--quant_type", "not quantized"));
  save_as_awq(model_, 32, {"down_proj"});
  const Plan plan = plan_of({});
  EXPECT_EQ(matrix(plan, "q_proj").method, "awq");
  EXPECT_EQ(matrix(plan, "q_proj").reason, "checkpoint");
  EXPECT_EQ(matrix(plan, "down_proj").method, "none");
  EXPECT_EQ(logits_of(plan_of({.quant = {"awq_marlin"}})), logits_of(plan));
  EXPECT_NE(logits_of(plan_of({.quant = mix("none", "{name: down_proj, quant_type: q8}")})),
            logits_of(plan));

  EXPECT_THAT(on_model({.quant = {"W4A16"}}).errors,
              says("--quant_type: 'W4A16' contradicts the awq checkpoint", "12 matrices"));
  EXPECT_THAT(on_model({.quant = mix("awq", R"({name: o_proj, quant_type: none},
                                               {name: down_proj, quant_type: awq})")})
                  .errors,
              ElementsAre(has("mix_bits[0]", "int4/32"), has("mix_bits[1]", "bfloat16")));
  EXPECT_THAT(on_model({.hardware_platform = "cuda"}).errors, IsEmpty());
  EXPECT_THAT(on_model({.hardware_platform = "musa"}).errors, says("musa", "awq checkpoint"));
}

TEST_F(Configuration, AMethodThatAgreesWithTheCheckpointIsAccepted) {
  model_.configure({{"quantization_config", R"({"quant_method": "fp8", "fmt": "e4m3",
      "activation_scheme": "dynamic", "weight_block_size": [128, 128],
      "modules_to_not_convert": ["lm_head", "model.layers.0.mlp.up_proj"]})"}});
  fs::remove(model_.path() / "model.safetensors");
  const Verdict verdict = on_model({.quant = {"fp8w8a8-b128-vllm"}});
  ASSERT_THAT(verdict.errors, IsEmpty());
  EXPECT_EQ(matrix(*verdict.plan, "0.mlp.gate").method, "fp8w8a8-b128");
  EXPECT_EQ(matrix(*verdict.plan, "0.mlp.up").reason, "checkpoint leaves it");
  EXPECT_THAT(on_model({.quant = {"fp8w8a8g128"}}).errors, says("contradicts", "fp8/128x128"));
  EXPECT_THAT(on_model({.quant = {"awq"}}).errors, says("this one has fp8"));
}

TEST_F(Configuration, ThePartsOfAFusedMatrixShareTheirTensorScale) {
  // One outlier in a part coarsens the other's codes if, and only if, their scale is shared.
  const auto logits_with_outlier = [&](const std::string& part, const std::string& other,
                                       const std::string& method_of_other) {
    TinyModel model;
    model.edit_tensors([&](Tensors& tensors) {
      for (TensorToWrite& tensor : tensors) {
        if (!tensor.name.ends_with(other + ".weight")) continue;
        // Its scale is 1 per row and per tensor alike, so this part is exact in both methods.
        std::vector<float> values(tensor.bytes.size() / 2);
        values[0] = 448;
        tensor.bytes = stored_as(kBFloat16, values);
      }
    });
    const std::string entries =
        fmt::format("{{name: {}, quant_type: fp8w8a8-pt}}, {{name: {}, quant_type: {}}}", part,
                    other, method_of_other);
    return logits_of(make_plan({.model_dir = model.path(), .quant = mix("none", entries)}));
  };
  const auto shared = [&](const std::string& part, const std::string& other) {
    return logits_with_outlier(part, other, "fp8w8a8-pt") !=
           logits_with_outlier(part, other, "fp8w8a8");
  };
  EXPECT_TRUE(shared("v_proj", "k_proj"));
  EXPECT_TRUE(shared("up_proj", "gate_proj"));
  EXPECT_FALSE(shared("v_proj", "q_proj"));
}

TEST_F(Configuration, PartialGroupsKeepTheirMethodAndAreCounted) {
  const TinyModel model({{"hidden_size", "320"}, {"intermediate_size", "192"}, {"head_dim", "8"}});
  const Plan blocks = make_plan({.model_dir = model.path(), .quant = {"fp8w8a8-b128"}});
  EXPECT_EQ(matrix(blocks, "up_proj").bytes(), 192 * 320 + 2 * 3 * 4);
  EXPECT_EQ(matrix(blocks, "k_proj").bytes(), 16 * 320 + 1 * 3 * 4);
  // Rows of 72 are padded to 128, and the true bits say so.
  const Plan padded = plan_of({.quant = {"q4"}});
  EXPECT_EQ(matrix(padded, "q_proj").format.weights.element, kInt4);
  EXPECT_EQ(matrix(padded, "q_proj").bytes(), 120 * (128 * 4.5 + 32) / 8);
}

/// Published files, which are kept beside the repository.
class Samples : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!exists(root_)) GTEST_SKIP() << root_ << " is absent";
  }

  Messages errors_of(const char* name, const char* platform) const {
    const fs::path path = root_ / "lightllm-quant-cfg" / name;
    return judge({.quant = {.cfg = path}, .hardware_platform = platform}).errors;
  }

  Verdict on_config(const std::string& name, ModelOptions options = {}) const {
    const TempDir folder;
    fs::copy(root_ / "hf-configs" / (name + ".config.json"), folder.path() / "config.json");
    options.model_dir = folder.path();
    Verdict verdict = judge(options);
    // Whether it fits depends on the machine.
    if (verdict.plan && !verdict.plan->fits()) verdict.errors.pop_back();
    return verdict;
  }

  const fs::path root_ = ASSAY_SAMPLES;
};

TEST_F(Samples, LightLlmsFilesGetItsVerdicts) {
  for (const char* platform : {"cpu", "cuda"}) {
    EXPECT_THAT(errors_of("llamacls-mix-down.yaml", platform), IsEmpty());
    EXPECT_THAT(errors_of("qwen3_5-122b-moe-only-fp8.yaml", platform), IsEmpty());
    EXPECT_THAT(errors_of("legacy/qwen3_5-122b-moe-only-fp8.2026-05.yaml", platform),
                says("write 'fp8w8a8-b128-deepgemm'"));
    EXPECT_THAT(errors_of("legacy/llamacls-mix-down.2025-06.yaml", platform), says("'w8a8-vllm'"));
    EXPECT_THAT(errors_of("legacy/llamacls-mix-down.2024-11.yaml", platform),
                ElementsAre(has("write 'w8a8-vllm'"), has("write 'name'"), has("write 'none'")));
  }
  EXPECT_THAT(errors_of("llamacls-mix-down.yaml", "musa"), says(":1:13: quant_type", "musa"));
  EXPECT_THAT(errors_of("qwen3_5-122b-moe-only-fp8.yaml", "musa"), says("mix_bits[0]", "musa"));
}

TEST_F(Samples, ConfigurationsAloneGiveTheirPlans) {
  for (const auto& [name, format] : std::vector<std::array<std::string, 2>>{
           {"qwen3-32b-fp8-block", "fp8/128x128 x fp8/128"},
           {"qwen3-32b-modelopt-fp8", "fp8/tensor x fp8/tensor, static"},
           {"yi-6b-chat-awq", "int4/128+zero x float32"},
           {"chinese-alpaca-2-7b-gptq-actorder", "int4/128"}}) {
    const Verdict verdict = on_config(name);
    ASSERT_THAT(verdict.errors, IsEmpty()) << name;
    EXPECT_THAT(describe(matrix(*verdict.plan, "down_proj").format), HasSubstr(format));
    EXPECT_EQ(matrix(*verdict.plan, "lm_head").method, "none");
    EXPECT_THAT(on_config(name, {.quant = {"w8a8"}}).errors, says("contradicts"));
  }
  EXPECT_THAT(on_config("deepseek-v4-flash-ct-mixed").errors, says("model_type", "deepseek_v4"));
}

}  // namespace
}  // namespace assay::testing
