#include "exports.h"
#include "load.h"
#include "support/refusal.h"

namespace assay::testing {
namespace {

using enum Element;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::string kUp = "model.layers.1.mlp.up_proj.";
constexpr Coding kInt4Groups{kInt4, {1, 32}, kFloat16, /*zero_points=*/true};
constexpr const char* kGptq = R"({"quant_method": "gptq", "bits": 4, "group_size": 32})";

class StoredModel : public ::testing::Test {
 protected:
  void save(const std::string& section, const Export& how) {
    model.configure({{"quantization_config", section}});
    quantize_tensors(model, how);
  }
  void put(const TensorToWrite& tensor) {
    remove(tensor.name);
    model.edit_tensors([&](Tensors& tensors) { tensors.push_back(tensor); });
  }
  void remove(const std::string& name) {
    model.edit_tensors([&](Tensors& tensors) {
      std::erase_if(tensors, [&](const TensorToWrite& tensor) { return tensor.name == name; });
    });
  }
  void overwrite(const std::string& name, std::string_view start) {
    model.edit_tensors(
        [&](Tensors& tensors) { named(tensors, name).bytes.replace(0, start.size(), start); });
  }

  StoredWeights stored() const { return stored_weights(model.path()); }
  auto checking() const {
    return [this] { stored(); };
  }
  auto loading() const {
    return [this] { logits_of(model, {.stored_cache = true}); };
  }

  TinyModel model;
};

TEST_F(StoredModel, QuantizedTensorsMustBeDeclared) {
  quantize_tensors(model, {{kFloat8, kPerTensor}, bytes_and_scales});
  EXPECT_THAT(checking(), refused_with("has no quantization_config", "is F8_E4M3, not BF16"));
}

TEST_F(StoredModel, DeclaredModulesMustBeQuantized) {
  model.configure({{"quantization_config", kGptq}});
  quantize_tensors(model, {kInt4Groups, gptq<1>}, {"_proj"}, {"down_proj"});
  EXPECT_THAT(checking(), refused_with("down_proj.weight' is BF16, but quantization_config has it "
                                       "quantized (in 2 layers)"));
}

TEST_F(StoredModel, EveryFaultIsListed) {
  save(kGptq, {kInt4Groups, gptq<1>});
  remove(kUp + "qzeros");
  put(floats(kUp + "scales", {150, 3}, std::vector<float>(450)));
  put(floats(kUp + "g_idx", {72}, std::vector<float>(72)));
  put(floats(kUp + "pre_quant_scale", {1}, {1}));
  EXPECT_THAT(checking(),
              refused_with("qzeros' is missing", "scales' has shape [150, 3], not [3, 150]",
                           "g_idx' is F32, not I32 or I64", "pre_quant_scale' has no place"));
}

TEST_F(StoredModel, TheListIsFoldedAndBounded) {
  model.configure({{"num_hidden_layers", "1000"}, {"quantization_config", kGptq}});
  EXPECT_THAT(checking(), ::testing::ThrowsMessage<InputError>(
                              AllOf(HasSubstr("is missing (in 998 layers)"), HasSubstr("more"),
                                    ::testing::SizeIs(::testing::Lt(2000)))));
}

TEST_F(StoredModel, ActOrderNeedsItsIndex) {
  save(kGptq, {kInt4Groups, gptq<1>});
  const std::vector<float> expected = logits_of(model);
  remove(kUp + "g_idx");
  EXPECT_EQ(logits_of(model), expected);
  model.configure({{"quantization_config",
                    R"({"quant_method": "gptq", "bits": 4, "group_size": 32, "desc_act": true})"}});
  EXPECT_THAT(checking(), refused_with("g_idx' is missing"));
}

TEST_F(StoredModel, AnIndexMustBeAGrouping) {
  save(kGptq, {kInt4Groups, gptq<1>});
  for (const char* first : {"\x01", "\x02", "\x03", "\xFF\xFF\xFF\xFF"}) {
    overwrite(kUp + "g_idx", first);
    EXPECT_THAT(loading(), refused_with(kUp + "g_idx", "groups of 32"));
  }
}

TEST_F(StoredModel, PlaceholdersMustBeZero) {
  save(compressed_tensors("int-quantized", "{}", "{}"), {{kInt8, kPerTensor}, with_input_scale});
  const std::vector<float> expected = logits_of(model);
  for (const char* name : {"weight_zero_point", "input_zero_point", "bias"}) {
    put({kUp + name, "I8", {1}, "\x01"});
    EXPECT_THAT(loading(), refused_with(kUp + name, "is not zero"));
    put({kUp + name, "I8", {1}, std::string(1, 0)});
    EXPECT_EQ(logits_of(model), expected);
  }
}

TEST_F(StoredModel, StaticInputsComeFromTheFile) {
  save(compressed_tensors("int-quantized", "{}", R"({"symmetric": false})"),
       {{kInt8, kPerTensor},
        [](const Rounded& m) { return with_input_scale(m) + integers("input_zero_point", {-7}); }});
  EXPECT_EQ(decoded(stored(), kUp + "weight").input, (InputScale{0.0625F, -7}));
  put(integers((kUp + "input_zero_point").c_str(), {128}));
  EXPECT_THAT(loading(), refused_with("input_zero_point' holds 128"));
  remove(kUp + "input_scale");
  EXPECT_THAT(checking(), refused_with("input_scale' is missing"));
}

TEST_F(StoredModel, HarmlessTensorsAreNoted) {
  save(R"({"quant_method": "fp8"})", {{kFloat8, kPerTensor}, with_input_scale});
  put(floats("model.layers.0.self_attn.rotary_emb.inv_freq", {1}, {1}));
  const std::vector<std::string> notes = stored().notes();
  EXPECT_THAT(notes.front(), AllOf(HasSubstr("input_scale' is not used"), HasSubstr("2 layers")));
  EXPECT_THAT(notes.back(), HasSubstr("inv_freq' is not used"));
}

TEST_F(StoredModel, ATiedHeadThatWasNotQuantizedAsDeclaredIsNoted) {
  save(R"({"quant_method": "gptq", "bits": 4, "group_size": 32, "lm_head": true})",
       {kInt4Groups, gptq<1>});
  EXPECT_THAT(stored().notes(), ElementsAre(HasSubstr("'lm_head.weight' is declared quantized")));
}

TEST_F(StoredModel, MlxIsRefusedFromItsConfiguration) {
  model.configure({{"quantization", R"({"bits": 4, "group_size": 64})"}});
  EXPECT_THAT([&] { stored_weights(model.path(), false); },
              refused_with("quantization.quant_method", "MLX"));
}

TEST_F(StoredModel, AScalePerBatchBecomesOnePerTokenAndSaysSo) {
  save(compressed_tensors("int-quantized", "{}", R"({"dynamic": true})"),
       {{kInt8, kPerTensor}, bytes_and_scales});
  EXPECT_EQ(stored().at(kUp + "weight").format.activations, Coding{kInt8});
  EXPECT_THAT(stored().notes(), ElementsAre(HasSubstr("per token, not per tensor")));
}

TEST_F(StoredModel, ZeroPointsMayBeUnpackedBesidePackedWeights) {
  const auto write = [](const Rounded& m) {
    Tensors tensors = pack_quantized(m);
    tensors.back() = bytes_and_scales(m).back();
    return tensors;
  };
  model.configure(
      {{"compression_config",
        compressed_tensors("pack-quantized",
                           R"({"num_bits": 4, "group_size": 32, "symmetric": false})")}});
  const Dequantized values = quantize_tensors(model, {kInt4Groups, write});
  EXPECT_EQ(values_of(decoded(stored(), kUp + "weight")), values.at(kUp + "weight"));
  overwrite(kUp + "weight_zero_point", "\x08");
  EXPECT_THAT(loading(), refused_with("weight_zero_point' holds a number that 4 bits do not"));
  overwrite(kUp + "weight_shape", "\x01");
  EXPECT_THAT(loading(), refused_with("weight_shape' holds [1, 72], not [150, 72]"));
}

TEST_F(StoredModel, DamagedFp8IsRefusedByName) {
  save(R"({"quant_method": "fp8", "activation_scheme": "static"})",
       {{kFloat8, kPerTensor}, with_input_scale});
  put(floats(kUp + "input_scale", {}, {0}));
  EXPECT_THAT(loading(), refused_with(kUp + "input_scale' holds 0"));
  put(floats(kUp + "weight_scale", {}, {INFINITY}));
  EXPECT_THAT(loading(), refused_with(kUp + "weight_scale' holds NaN or infinity"));
  overwrite(kUp + "weight", "\xFF");
  EXPECT_THAT(loading(), refused_with(kUp + "weight' holds NaN"));
}

TEST_F(StoredModel, DamagedNvFp4IsRefusedByName) {
  save(compressed_tensors("nvfp4-pack-quantized", kNvFp4Weights, kNvFp4Inputs),
       {{kFloat4, {1, 16}, kFloat8}, nvfp4_pack_quantized});
  for (const float scale : {0.0F, -1.0F, 1e-42F, NAN, INFINITY}) {
    put(floats(kUp + "weight_global_scale", {1}, {scale}));
    EXPECT_THAT(loading(), refused_with(kUp + "weight_global_scale' holds"));
  }
  overwrite(kUp + "weight_scale", "\x7F");
  EXPECT_THAT(loading(), refused_with(kUp + "weight_scale' holds NaN"));
}

TEST_F(StoredModel, TheDataTypeIsTheStoredOneOrElseTheDeclaredOne) {
  model.configure({{"torch_dtype", R"("float16")"}});
  EXPECT_EQ(stored().data_type(), kBFloat16);
  EXPECT_EQ(stored_weights(model.path(), false).data_type(), kFloat16);
  model.configure({{"dtype", R"("float32")"},
                   {"quantization_config", compressed_tensors("int-quantized", "{}")}});
  EXPECT_EQ(stored_weights(model.path(), false).at(kUp + "weight").format.weights.scale, kFloat32);
}

class StoredCache : public StoredModel {
 protected:
  StoredCache() { declare(R"({"type": "float", "strategy": "tensor"})"); }

  void declare(const char* scheme) {
    model.configure({{"quantization_config", fmt::format(R"({{"quant_method": "compressed-tensors",
        "format": "dense", "config_groups": {{}}, "kv_cache_scheme": {}}})",
                                                         scheme)}});
  }
  static std::string name(int layer, const char* suffix) {
    return fmt::format("model.layers.{}.self_attn.{}", layer, suffix);
  }
  void put_scales(const char* suffix, const std::vector<float>& scales) {
    for (const int layer : {0, 1}) put(floats(name(layer, suffix), {scales.size(), 1, 1}, scales));
  }
};

TEST_F(StoredCache, ScalesGoByManyNames) {
  for (const auto& [keys, values] : {std::pair("k_scale", "v_scale"),
                                     {"k_proj.k_scale", "v_proj.v_scale"},
                                     {"attn.k_scale", "attn.v_scale"},
                                     {"k_proj.output_scale", "v_proj.output_scale"},
                                     {"kv_scale", "kv_scale"}}) {
    put_scales(keys, {0.25F});
    put_scales(values, {0.5F, 2});
    EXPECT_EQ(stored().cache_format(), (CacheFormat{kFloat8, CacheFormat::kStatic}));
    const CacheScales scales = stored().cache_scales().at(1);
    EXPECT_THAT(scales.values, ElementsAre(0.5F, 2));
    EXPECT_EQ(scales.keys, keys == std::string(values) ? scales.values : std::vector(2, 0.25F));
    for (const int layer : {0, 1}) {
      remove(name(layer, keys));
      remove(name(layer, values));
    }
  }
}

TEST_F(StoredCache, TheStoredScalesAreUsed) {
  put_scales("k_scale", {0.02F});
  put_scales("v_scale", {0.02F});
  const std::vector<float> exact = logits_of(model);
  const double noise = distance(exact, logits_of(model, {.stored_cache = true}));
  EXPECT_GT(noise, kRoundingAlone);
  EXPECT_LT(noise, 0.1);
  put_scales("v_scale", {0.02F, 1e-5F});  // Clips one head's values.
  EXPECT_GT(distance(exact, logits_of(model, {.stored_cache = true})), 0.3);
  put_scales("k_scale", {-1});
  EXPECT_THAT(loading(), refused_with("k_scale' holds -1"));
}

TEST_F(StoredCache, NoScaleIsMadeUp) {
  EXPECT_EQ(stored().cache_format(), std::nullopt);
  EXPECT_THAT(stored().notes(), ElementsAre(HasSubstr("has no scales")));
  put(floats(name(0, "k_scale"), {3}, {1, 1, 1}));
  EXPECT_THAT(checking(), refused_with(name(1, "k_scale' is missing"), "v_scale' is missing",
                                       "has shape [3], not [2]"));
}

TEST_F(StoredCache, UndeclaredScalesAreNoted) {
  declare("null");
  put_scales("k_scale", {1});
  EXPECT_EQ(stored().cache_format(), std::nullopt);
  EXPECT_THAT(stored().notes(), ElementsAre(HasSubstr("k_scale' is not used")));
}

TEST(PublishedConfigurations, PromiseTheirFormats) {
  const std::filesystem::path samples = ASSAY_SAMPLES "/hf-configs";
  if (!exists(samples)) GTEST_SKIP() << "no samples in " << samples;
  const auto promise = [&](const std::string& name, const Field& shape) {
    return StoredWeights(samples, Field::read(samples / (name + ".config.json")),
                         *read_architecture(shape), nullptr);
  };
  for (const auto& [name, format] : std::map<std::string, std::string>{
           {"qwen3-32b-fp8-block", "fp8/128x128 x fp8/128"},
           {"qwen3-32b-modelopt-fp8", "fp8/tensor x fp8/tensor, static"},
           {"yi-6b-chat-awq", "int4/128+zero x bfloat16"},
           {"chinese-alpaca-2-7b-gptq-actorder", "int4/128+zero x bfloat16"}}) {
    const StoredWeights stored = promise(name, Field::read(samples / (name + ".config.json")));
    EXPECT_EQ(describe(stored.at(kUp + "weight").format), format);
    EXPECT_EQ(stored.at("lm_head.weight").format, unquantized(stored.data_type()));
    EXPECT_EQ(stored.cache_format().has_value(), name.contains("modelopt"));
  }
  // Its family is not supported, but its settings are.
  const Field llama = Field::read(samples / "yi-6b-chat-awq.config.json");
  EXPECT_EQ(promise("deepseek-v4-flash-ct-mixed", llama).quant_method(), "compressed-tensors");
}

}  // namespace
}  // namespace assay::testing
