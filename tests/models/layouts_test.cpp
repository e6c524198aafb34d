#include <fstream>

#include "exports.h"
#include "load.h"
#include "support/refusal.h"

namespace assay::testing {
namespace {

using enum Element;

constexpr bool kZeros = true;
constexpr bool kActOrder = true;
constexpr Coding kFloats{kBFloat16};

/// How far rounding the activations may take the logits. Unrelated ones are 1.4 away.
double noise_limit(const Coding& activations) {
  if (!activations.quantized()) return kRoundingAlone;
  return bits_of(activations.element) == 8 ? 0.1 : 0.35;
}

struct Case {
  std::string name;
  std::string section;
  Export how;
  Coding activations = kFloats;
  std::optional<float> input_scale;
};

void PrintTo(const Case& it, std::ostream* out) { *out << it.name; }

std::vector<Case> cases() {
  const auto int_quantized = [](auto... json) {
    return compressed_tensors("int-quantized", json...);
  };
  const auto in_words = [](auto... json) { return compressed_tensors("pack-quantized", json...); };
  const char* int8_rows = R"({"strategy": "channel"})";
  return {
      {"Awq",
       R"({"quant_method": "awq", "version": "GEMM"})",
       {{kInt4, {1, 128}, kFloat16, kZeros}, awq_tensors}},
      {"AwqRows",
       R"({"quant_method": "awq", "group_size": -1})",
       {{kInt4, kPerRow, kFloat16, kZeros}, awq_tensors}},
      {"GptqV1",
       R"({"quant_method": "gptq", "bits": 4, "group_size": 32})",
       {{kInt4, {1, 32}, kFloat16, kZeros}, gptq<1>}},
      {"GptqV1EightBitsActOrder",
       R"({"quant_method": "gptq", "bits": 8, "group_size": 64, "desc_act": true})",
       {{kInt8, {1, 64}, kFloat16, kZeros}, gptq<1>, kActOrder}},
      {"GptqV2ActOrder",
       R"({"quant_method": "gptq", "bits": 4, "group_size": 32, "desc_act": true,
           "checkpoint_format": "gptq_v2"})",
       {{kInt4, {1, 32}, kFloat16, kZeros}, gptq<2>, kActOrder}},
      {"Fp8Blocks",
       R"({"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]})",
       {{kFloat8, {128, 128}}, fp8_blocks},
       {kFloat8, {1, 128}}},
      {"Fp8PowersOfTwo",
       R"({"quant_method": "fp8", "scale_fmt": "ue8m0", "weight_block_size": [32, 32]})",
       {{kFloat8, {32, 32}, kPowerOfTwo}, fp8_blocks},
       {kFloat8, {1, 32}, kPowerOfTwo}},
      {"Fp8Static",
       R"({"quant_method": "fp8", "activation_scheme": "static"})",
       {{kFloat8, kPerTensor}, with_input_scale},
       {kFloat8, kPerTensor},
       0.0625F},
      {"ModelOptFp8",
       R"({"quant_algo": "FP8", "ignore": ["lm_*"], "producer": {"name": "modelopt"}})",
       {{kFloat8, kPerTensor}, with_input_scale},
       {kFloat8, kPerTensor},
       0.0625F},
      {"ModelOptNvFp4",
       R"({"quant_method": "modelopt", "quant_algo": "NVFP4"})",
       {kNvFp4, modelopt_nvfp4},
       kNvFp4,
       1.0F / 256},
      {"W8A8",
       int_quantized(int8_rows, R"({"strategy": "token", "dynamic": true})"),
       {{kInt8, kPerRow, kBFloat16}, bytes_and_scales},
       {kInt8}},
      {"W8A8Static",
       int_quantized(int8_rows, "{}"),
       {{kInt8, kPerRow, kBFloat16}, with_input_scale},
       {kInt8, kPerTensor},
       0.0625F},
      {"W4A8InBytes",
       int_quantized(R"({"num_bits": 4, "group_size": 48, "symmetric": false})",
                     R"({"strategy": "token", "dynamic": true, "symmetric": false})"),
       {{kInt4, {1, 48}, kBFloat16, kZeros}, bytes_and_scales},
       {kInt8, kPerRow, kFloat32, kZeros}},
      {"FloatBlocks",
       compressed_tensors("float-quantized",
                          R"({"type": "float", "strategy": "block", "block_structure": "64x32"})",
                          R"({"type": "float", "group_size": 48, "dynamic": true})"),
       {{kFloat8, {64, 32}, kBFloat16}, bytes_and_scales},
       {kFloat8, {1, 48}}},
      {"NaiveFloats",
       compressed_tensors("naive-quantized", kFp8Tensor),
       {{kFloat8, kPerTensor, kBFloat16}, bytes_and_scales}},
      {"PackedActOrder",
       in_words(R"({"num_bits": 4, "group_size": 16, "symmetric": false, "actorder": "group"})"),
       {{kInt4, {1, 16}, kBFloat16, kZeros}, pack_quantized, kActOrder}},
      {"PackedEightBits",
       in_words(R"({"group_size": -1, "symmetric": false})"),
       {{kInt8, kPerRow, kBFloat16, kZeros}, pack_quantized}},
      {"NvFp4",
       compressed_tensors("nvfp4-pack-quantized", kNvFp4Weights, kNvFp4Inputs),
       {kNvFp4, nvfp4_pack_quantized},
       kNvFp4,
       1.0F / 256},
  };
}

class Layouts : public ::testing::TestWithParam<Case> {
 protected:
  const Case& it = GetParam();
  const Format format{it.how.coding, it.activations, it.input_scale.has_value()};

  Dequantized save(TinyModel& model) const {
    model.configure({{"quantization_config", it.section}});
    return quantize_tensors(model, it.how);
  }
};

TEST_P(Layouts, DecodeToTheStoredNumbers) {
  TinyModel model;
  const Dequantized values = save(model);
  const StoredWeights stored = stored_weights(model.path());
  EXPECT_THAT(stored.notes(), ::testing::IsEmpty());
  ASSERT_EQ(values.size(), 14);
  for (const auto& [name, expected] : values) {
    const Matrix matrix = decoded(stored, name);
    EXPECT_EQ(values_of(matrix), expected) << name;
    EXPECT_EQ(matrix.format, format);
    EXPECT_EQ(matrix.column_order.empty(), !it.how.act_order);
    EXPECT_EQ(matrix.input.scale, it.input_scale.value_or(1));
  }
}

TEST_P(Layouts, AreWhatTheConfigurationAlonePromises) {
  TinyModel model;
  const Dequantized values = save(model);
  const StoredWeights promised = stored_weights(model.path(), /*with_tensors=*/false);
  for (const auto& [name, expected] : values) EXPECT_EQ(promised.at(name).format, format);
  EXPECT_EQ(promised.at("lm_head.weight").format, unquantized(kBFloat16));
  EXPECT_EQ(&promised.at("lm_head.weight"), &promised.at("model.embed_tokens.weight"));
  EXPECT_THAT(promised.notes(), ::testing::ElementsAre(::testing::HasSubstr("not checked")));
}

TEST_P(Layouts, GiveTheLogitsOfTheirDequantizedWeightsOnEveryFamily) {
  for (const char* family : {"\"llama\"", "\"qwen2\"", "\"qwen3\""}) {
    const TinyModel::Settings settings{{"model_type", family}, {"mlp_bias", "true"}};
    TinyModel model(settings);
    const std::vector<float> expected = logits_with(save(model), settings);
    EXPECT_LT(distance(expected, logits_of(model, {.float_activations = true})), kRoundingAlone);
    if (!it.activations.quantized()) continue;
    const double noise = distance(expected, logits_of(model));
    EXPECT_GT(noise, kRoundingAlone) << "the activations are to be quantized";
    EXPECT_LT(noise, noise_limit(it.activations));
  }
}

/// Each tensor of `parts`, one after another, under the name of the first with `whole` in it.
void fuse(Tensors& tensors, const std::vector<std::string>& parts, const std::string& whole) {
  for (TensorToWrite& first : tensors) {
    const std::string name = first.name;
    const std::size_t at = name.find(parts.front());
    if (at == name.npos) continue;
    const auto renamed = [&](const std::string& part) {
      return std::string(name).replace(at, parts.front().size(), part);
    };
    for (const std::string& part : std::span(parts).subspan(1)) {
      TensorToWrite& next = named(tensors, renamed(part));
      first.shape[0] += next.shape[0];
      first.bytes += next.bytes;
      next.name.clear();
    }
    first.name = renamed(whole);
  }
  std::erase_if(tensors, [](const TensorToWrite& tensor) { return tensor.name.empty(); });
}

void fuse(Tensors& tensors) {
  fuse(tensors, {"q_proj", "k_proj", "v_proj"}, "qkv_proj");
  fuse(tensors, {"gate_proj", "up_proj"}, "gate_up_proj");
}

const TinyModel::Settings kBiased{{"attention_bias", "true"}, {"mlp_bias", "true"}};

/// The parts start at rows 120, 160 and 150: inside words and blocks. One scalar covers them all.
TEST_P(Layouts, MayBeStoredFused) {
  TinyModel model(kBiased);
  model.edit_tensors([](Tensors& tensors) { fuse(tensors); });
  TinyModel dequantized(kBiased);
  dequantized.edit_tensors([&, values = save(model)](Tensors& tensors) {
    fuse(tensors);
    for (const auto& [name, matrix] : values) {
      named(tensors, name) = floats(name, named(tensors, name).shape, matrix);
    }
  });
  const auto declared_block = [&](bool with_tensors) {
    const StoredWeights stored = stored_weights(model.path(), with_tensors);
    return stored.at("model.layers.0.self_attn.v_proj.weight").format.weights.block;
  };
  EXPECT_EQ(declared_block(true), declared_block(false));
  EXPECT_LT(distance(logits_of(dequantized), logits_of(model, {.float_activations = true})),
            kRoundingAlone);
  EXPECT_LT(distance(logits_of(dequantized), logits_of(model)), noise_limit(it.activations));
}

INSTANTIATE_TEST_SUITE_P(, Layouts, ::testing::ValuesIn(cases()),
                         ::testing::PrintToStringParamName());

/// What the configuration's reader lets through must run, in the layers and the vocabulary.
TEST(CompressedTensors, AnyWeightsMeetAnyInputs) {
  constexpr std::size_t kHuge = 1 << 24;
  const std::vector<std::tuple<const char*, const char*, Coding>> all_weights{
      {"naive-quantized", R"({"symmetric": false})", {kInt8, kPerTensor, kFloat32, kZeros}},
      {"naive-quantized", R"({"num_bits": 4, "group_size": 48})", {kInt4, {1, 48}, kBFloat16}},
      {"naive-quantized", R"({"group_size": 16777216})", {kInt8, {1, kHuge}}},
      {"naive-quantized",
       R"({"num_bits": 4, "strategy": "block", "block_structure": [96, 16], "symmetric": false})",
       {kInt4, {96, 16}, kFloat16, kZeros}},
      {"naive-quantized",
       R"({"type": "float", "strategy": "block", "block_structure": [16777216, 32]})",
       {kFloat8, {kHuge, 32}}},
      {"mxfp4-pack-quantized",
       R"({"type": "float", "num_bits": 4, "group_size": 32, "scale_dtype": "torch.uint8"})",
       {kFloat4, {1, 32}, kPowerOfTwo}},
      {"nvfp4-pack-quantized", kNvFp4Weights, kNvFp4},
  };
  const std::vector<std::pair<const char*, Tensors>> all_inputs{
      {"null", {}},
      {kFp8Tensor, {floats("input_scale", {1}, {0.0625F})}},
      {R"({"symmetric": false})",
       {floats("input_scale", {1}, {0.0625F}), integers("input_zero_point", {9})}},
      {R"({"dynamic": true, "strategy": "token", "num_bits": 4, "symmetric": false})", {}},
      {R"({"dynamic": true, "group_size": 80})", {}},
      {R"({"dynamic": true, "group_size": 16777216, "type": "float"})", {}},
      {kNvFp4Inputs, {floats("input_global_scale", {1}, {256})}},
  };
  for (const auto& [format, weights, coding] : all_weights) {
    for (const auto& [inputs, input_tensors] : all_inputs) {
      SCOPED_TRACE(fmt::format("{} by {}", weights, inputs));
      const auto write = [&](const Rounded& m) {
        Tensors tensors = bytes_and_scales(m);
        if (coding.element == kFloat4) tensors.front().name = "weight_packed";
        if (coding == kNvFp4)
          tensors.push_back(floats("weight_global_scale", {1}, {1 / m.outer_scale}));
        tensors.insert(tensors.end(), input_tensors.begin(), input_tensors.end());
        return tensors;
      };
      TinyModel model(
          {{"quantization_config", compressed_tensors(format, weights, inputs, "re:")}});
      const std::vector<float> expected =
          logits_with(quantize_tensors(model, {coding, write}, {""}));
      EXPECT_LT(distance(expected, logits_of(model, {.float_activations = true})), kRoundingAlone);
      const Coding activations =
          stored_weights(model.path()).at("lm_head.weight").format.activations;
      EXPECT_LT(distance(expected, logits_of(model)), noise_limit(activations));
    }
  }
}

TEST(FusedModules, MayBePlain) {
  TinyModel model(kBiased);
  const Format per_tensor{{kFloat8, kPerTensor}, {kFloat8}};
  const std::vector<float> plain = logits_of(model);
  const std::vector<float> quantized = logits_of(model, {per_tensor});
  model.edit_tensors([](Tensors& tensors) { fuse(tensors); });
  EXPECT_EQ(logits_of(model), plain);
  EXPECT_EQ(logits_of(model, {per_tensor}), quantized);
}

TEST(FusedModules, PartsMayHaveDifferentFormats) {
  TinyModel model({{"quantization_config", R"({"quant_method": "compressed-tensors",
      "format": "mixed-precision", "config_groups": {
        "a": {"targets": ["re:.*[qk]_proj"], "format": "float-quantized", "weights": {"type": "float"}},
        "b": {"targets": ["re:.*up_proj"], "format": "pack-quantized",
              "weights": {"num_bits": 4, "group_size": 32}}}})"}});
  Dequantized values =
      quantize_tensors(model, {{kFloat8, kPerTensor}, bytes_and_scales}, {"q_proj", "k_proj"});
  values.merge(quantize_tensors(model, {{kInt4, {1, 32}}, pack_quantized}, {"up_proj"}));
  EXPECT_LT(distance(logits_with(values), logits_of(model)), kRoundingAlone);
}

TEST(FusedModules, EachPartKeepsItsTensorScale) {
  TinyModel model({{"quantization_config", compressed_tensors("float-quantized", kFp8Tensor)}});
  Dequantized values = quantize_tensors(model, {{kFloat8, kPerTensor}, bytes_and_scales});
  model.edit_tensors([&](Tensors& tensors) {
    for (const auto& [part, factor] : {std::pair('q', 0.5F), {'k', 1.0F / 128}, {'v', 2}}) {
      const std::string name = fmt::format("model.layers.0.self_attn.{}_proj.weight", part);
      TensorToWrite& tensor = named(tensors, name + "_scale");
      float scale = 0;
      widen(kFloat32, reinterpret_cast<const std::byte*>(tensor.bytes.data()), {&scale, 1});
      tensor = floats(tensor.name, {}, {scale * factor});
      for (float& value : values.at(name)) value *= factor;
    }
  });
  EXPECT_LT(distance(logits_with(values), logits_of(model)), kRoundingAlone);
}

TEST(FusedModules, PlainPartsMayBeRotatedBesideAndAfterQuantizedOnes) {
  for (const char* method : {"q8", "q4"}) {
    TinyModel model;
    const Dequantized values = save_as_awq(model, 32, {"k_proj", "o_proj", "up_proj", "down_proj"});
    const double noise =
        distance(logits_with(values), logits_of(model, {parse_method(method).layers}));
    EXPECT_GT(noise, kRoundingAlone);
    EXPECT_LT(noise, method == std::string("q8") ? 0.03 : 0.25);
  }
}

TEST(Awq, SkippedModulesArePlain) {
  TinyModel model;
  const Dequantized values = save_as_awq(model, 32, {"down_proj", "layers.1.self_attn"});
  EXPECT_EQ(values.size(), 8);
  EXPECT_LT(distance(logits_with(values), logits_of(model)), kRoundingAlone);
}

TEST(Gptq, BothVersionsOfOneModelGiveEqualLogits) {
  const auto logits = [](const char* format, const auto& write, const char* zero_word) {
    TinyModel model({{"quantization_config", fmt::format(R"({{"quant_method": "gptq", "bits": 4,
        "group_size": 32, "checkpoint_format": "{}"}})",
                                                         format)}});
    quantize_tensors(model, {{kInt4, {1, 32}, kFloat16}, write});
    model.edit_tensors([&](Tensors& tensors) {
      EXPECT_EQ(named(tensors, "model.layers.0.mlp.down_proj.qzeros").bytes.substr(0, 4),
                zero_word);
    });
    return logits_of(model);
  };
  EXPECT_EQ(logits("gptq", gptq<1>, "\x77\x77\x77\x77"),
            logits("gptq_v2", gptq<2>, "\x88\x88\x88\x88"));
}

TEST(Vocabulary, MayBeQuantizedTiedOrNot) {
  const std::string section = R"({"quant_method": "compressed-tensors", "format": "pack-quantized",
      "config_groups": {"g": {"targets": ["Embedding", "lm_head"],
                              "weights": {"num_bits": 4, "group_size": 32, "symmetric": false}}}})";
  for (const char* tied : {"true", "false"}) {
    const TinyModel::Settings settings{{"tie_word_embeddings", tied}};
    TinyModel model(settings);
    model.configure({{"quantization_config", section}});
    const Dequantized values =
        quantize_tensors(model, {{kInt4, {1, 32}, kFloat16, kZeros}, pack_quantized, kActOrder},
                         {"embed", "lm_head"});
    EXPECT_LT(distance(logits_with(values, settings), logits_of(model)), kRoundingAlone);
    EXPECT_EQ(stored_weights(model.path()).data_type(), kBFloat16);
  }
}

TEST(Vocabulary, ATiedHeadMayBeQuantizedAloneThoughNoListNamesIt) {
  const TinyModel::Settings untied{{"tie_word_embeddings", "false"}};
  TinyModel model(untied);
  model.configure({{"tie_word_embeddings", "true"}});
  Dequantized values = save_as_awq(model);
  values.merge(
      quantize_tensors(model, {{kInt4, {1, 32}, kFloat16, kZeros}, awq_tensors}, {"lm_head"}));
  EXPECT_LT(distance(logits_with(values, untied), logits_of(model)), kRoundingAlone);
}

TEST(Gptq, FilesThatDisagreeAboutTheVersionAreRefused) {
  TinyModel model({{"quantization_config", R"({"quant_method": "gptq", "bits": 4,
      "checkpoint_format": "gptq", "format": "gptq_v2"})"}});
  const auto read = [&] { stored_weights(model.path(), false); };
  EXPECT_THAT(read, refused_with("quantization_config.format: is 'gptq_v2'"));
  model.configure({{"quantization_config", R"({"quant_method": "gptq", "bits": 4})"}});
  std::ofstream(model.path() / "quantize_config.json") << R"({"checkpoint_format": "gptq_v2"})";
  EXPECT_THAT(read, refused_with("quantize_config.json: checkpoint_format: is 'gptq_v2'"));
}

}  // namespace
}  // namespace assay::testing
