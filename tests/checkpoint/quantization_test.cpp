#include "checkpoint/layouts/quantization.h"

#include <nlohmann/json.hpp>

#include "support/refusal.h"
#include "support/temp_dir.h"

namespace assay::testing {
namespace {

constexpr const char* kCompressedTensors = R"({
  "quant_method": "compressed-tensors", "format": "int-quantized", "ignore": ["lm_head"],
  "sparsity_config": {}, "transform_config": {}, "kv_cache_scheme": {"type": "float"},
  "config_groups": {"g": {"targets": ["Linear", "re:.*mlp"], "output_activations": null,
    "weights": {"num_bits": 8, "type": "int", "strategy": "group", "group_size": 32,
                "symmetric": true, "dynamic": false, "actorder": null, "observer": "minmax"},
    "input_activations": {"num_bits": 8, "strategy": "token", "dynamic": true}}}})";
constexpr const char* kAwq = R"({"quant_method": "awq", "bits": 4, "group_size": 128,
  "version": "gemm", "modules_to_not_convert": ["gate"]})";
constexpr const char* kGptq = R"({"quant_method": "gptq", "bits": 4, "group_size": 128,
  "desc_act": true, "checkpoint_format": "gptq", "lm_head": false,
  "modules_in_block_to_quantize": [["mlp.up_proj"]], "dynamic": {".*up": {"bits": 8}}})";
constexpr const char* kFp8 = R"({"quant_method": "fp8", "fmt": "e4m3", "scale_fmt": "ue8m0",
  "activation_scheme": "dynamic", "weight_block_size": [128, 128], "ignored_layers": ["lm_head"]})";
constexpr const char* kModelOpt = R"({"quant_algo": "MIXED_PRECISION", "ignore": ["lm_*"],
  "kv_cache_scheme": {"num_bits": 8, "type": "float"},
  "quantized_layers": {"up": {"quant_algo": "NVFP4", "group_size": 16}}})";

Quantization read(const Json& section, const std::filesystem::path& folder = "nowhere") {
  return read_quantization(folder, Field({{"quantization_config", section}}, "config.json"));
}

Json changed(const char* section, const std::string& pointer, const char* value) {
  Json json = Json::parse(section);
  json[Json::json_pointer(pointer)] = Json::parse(value);
  return json;
}

/// "plain", or the weights' format.
std::string verdict(const Quantization& quantization, const char* name,
                    Module::Kind kind = Module::Kind::kLayer) {
  const Rule* rule = quantization.rule_for(std::array{Module{name, kind}});
  if (rule == nullptr || !rule->layout || rule->tentative) return "plain";
  const std::string format = describe(rule->layout->format);
  return format.substr(0, format.find(' '));
}

TEST(Quantization, RefusesWhatCannotRunExactlyByItsField) {
  const std::string group = "/config_groups/g";
  const std::string weights = group + "/weights";
  const std::string inputs = group + "/input_activations";
  const std::vector<std::tuple<const char*, std::string, const char*, const char*>> cases{
      {kAwq, "/quant_method", R"("bitsandbytes")", R"(quant_method: "bitsandbytes" is not)"},
      {kAwq, "/quant_method", "null", "quant_method: is missing, as in MLX's"},
      {kAwq, "/version", R"("GEMV")", R"(version: "GEMV" is not supported)"},
      {kAwq, "/backend", R"("llm-awq")", "backend"},
      {kAwq, "/bits", "8", "bits: 8 is not supported"},
      {kAwq, "/group_size", "0", "group_size: 0 is not supported"},
      {kAwq, "/group_size", "24", "multiples of 16"},
      {kGptq, "/bits", "3", "bits: 3 is not supported; assay supports 4 and 8 bits"},
      {kGptq, "/bits", "null", "bits: expected 4 or 8"},
      {kGptq, "/checkpoint_format", R"("marlin")", "checkpoint_format"},
      {kGptq, "/is_marlin_format", "true", "is_marlin_format: assay does not run Marlin's"},
      {kGptq, "/pack_dtype", R"("int16")", "pack_dtype"},
      {kGptq, "/dynamic/.*up/bits", "2", "dynamic..*up.bits: 2 is not"},
      {kGptq, "/dynamic/(", "{}", "not a valid regular expression"},
      {kFp8, "/fmt", R"("e5m2")", "fmt"},
      {kFp8, "/weight_block_size", "[128]", "weight_block_size: expected [rows, columns]"},
      {kFp8, "/weight_block_size", "[8, 128]", "multiple of 32"},
      {kModelOpt, "/quant_algo", R"("W4A16_AWQ")", R"(quant_algo: "W4A16_AWQ" is not)"},
      {kModelOpt, "/kv_cache_scheme", R"("NVFP4")", "kv_cache_scheme"},
      {kModelOpt, "/quantized_layers/up/group_size", "32", "groups of 16"},
      {kCompressedTensors, "/format", R"("marlin-24")", R"(format: "marlin-24" is not)"},
      {kCompressedTensors, "/format", R"("float-quantized")", "supports int-quantized"},
      {kCompressedTensors, "/format", R"("dense")", "save_compressed"},
      {kCompressedTensors, "/sparsity_config/format", R"("sparse-bitmask")", "sparsity_config"},
      {kCompressedTensors, "/transform_config/config_groups", R"({"u": {}})", "transform_config"},
      {kCompressedTensors, "/kv_cache_scheme/type", R"("int")", "kv_cache_scheme: only a static"},
      {kCompressedTensors, "/ignore/0", R"("re:[")", "ignore[0]: not a valid regular"},
      {kCompressedTensors, group + "/output_activations", R"({"num_bits": 8})",
       "output_activations"},
      {kCompressedTensors, group + "/targets", "null", "targets: expected an array"},
      {kCompressedTensors, weights, "null", "input_activations: assay does not run"},
      {kCompressedTensors, weights + "/num_bits", "6", "weights.num_bits: 6 is not"},
      {kCompressedTensors, weights + "/dynamic", "true", "weights.dynamic"},
      {kCompressedTensors, weights + "/codebook", "[1]", "weights.codebook"},
      {kCompressedTensors, weights + "/strategy", R"("tensor_group")", "FP4 in groups of 16"},
      {kCompressedTensors, inputs + "/dynamic", "false", "input_activations.dynamic"},
      {kCompressedTensors, inputs + "/scale_dtype", R"("torch.uint8")", "scale_dtype"},
      {kCompressedTensors, inputs, R"({"type": "float", "symmetric": false})", "integers alone"},
      {kCompressedTensors, inputs, R"({"group_size": 32, "dynamic": true, "symmetric": false})",
       "input_activations.symmetric"},
  };
  for (const auto& [section, pointer, value, reason] : cases) {
    EXPECT_THAT([&] { read(changed(section, pointer, value)); },
                refused_with("config.json: quantization_config.", reason, "--quant_type"));
  }
}

TEST(Quantization, ReportsEveryFaultAtOnce) {
  Json section = changed(kCompressedTensors, "/transform_config/a", "1");
  section["config_groups"]["g"]["weights"].update({{"num_bits", 3}, {"group_size", 7}});
  section["config_groups"]["g"]["input_activations"]["strategy"] = "row";
  EXPECT_THAT([&] { read(section); }, refused_with("transform_config", "num_bits: 3",
                                                   "group_size: 7", R"(strategy: "row")"));
}

/// Each value, down to the section itself, is replaced by every kind of nonsense in turn.
TEST(Quantization, NonsenseIsRefusedOrHarmless) {
  int refusals = 0;
  for (const char* section : {kCompressedTensors, kAwq, kGptq, kFp8, kModelOpt}) {
    const Json leaves = Json::parse(section).flatten();
    for (const auto& leaf : leaves.items()) {
      for (Json::json_pointer at(leaf.key()); !at.empty(); at.pop_back()) {
        for (const char* value : {"null", "true", "0", "-1", "-2", "1e300", "4294967312", "0.5",
                                  "\"\"", "\"x\"", "\"re:\"", "[]", "[[0]]", "[0, 0]", "{}"}) {
          try {
            verdict(read(changed(section, at.to_string(), value)), "model.layers.0.mlp.up_proj");
          } catch (const InputError&) {
            ++refusals;
          }
        }
      }
    }
  }
  EXPECT_GT(refusals, 1000);
}

TEST(Quantization, TargetsGoByNameThenPatternThenClassAndIgnoreBeatsThem) {
  const Quantization quantization = read(Json::parse(R"({"quant_method": "compressed-tensors",
    "format": "pack-quantized", "ignore": ["re:.*mlp.gate", "re:down", "layers.1.q_proj"],
    "config_groups": {
      "a": {"targets": ["Linear"], "weights": {"group_size": 16}},
      "b": {"targets": ["re:layers.*q_proj"], "weights": {"group_size": 32}},
      "c": {"targets": ["re:.*2"], "weights": {"group_size": 48}},
      "d": {"targets": ["layers.2.v_proj", "layers.1.q_proj"], "weights": {"group_size": 64}},
      "e": {"targets": ["layers.0.k_proj"]}}})"));
  EXPECT_EQ(verdict(quantization, "layers.0.mlp.down_proj"), "int8/16");
  EXPECT_EQ(verdict(quantization, "layers.0.q_proj"), "int8/32");
  EXPECT_EQ(verdict(quantization, "layers.2.q_proj"), "int8/48");
  EXPECT_EQ(verdict(quantization, "layers.2.v_proj"), "int8/64");
  EXPECT_EQ(verdict(quantization, "layers.1.q_proj"), "plain");
  EXPECT_EQ(verdict(quantization, "layers.0.k_proj"), "plain");
  EXPECT_EQ(verdict(quantization, "layers.0.mlp.gate_proj"), "plain");
  EXPECT_EQ(verdict(quantization, "lm_head", Module::Kind::kHead), "int8/16");
  EXPECT_EQ(verdict(quantization, "embed_tokens", Module::Kind::kEmbedding), "plain");
}

TEST(Quantization, MatchingIsBounded) {
  const Quantization quantization =
      read(changed(kCompressedTensors, "/ignore/0", R"json("re:(.*.*)*(?!)")json"));
  EXPECT_THAT([&] { verdict(quantization, "model.layers.10.self_attn.q_proj"); },
              refused_with("(.*.*)*(?!)", "takes too long"));
}

TEST(Quantization, GptqsSkipsWinAndThenItsFirstMatchingOverride) {
  const Quantization quantization = read(Json::parse(R"({"quant_method": "gptq", "bits": 4,
    "group_size": 128, "lm_head": true, "modules_in_block_to_quantize": [["q", "k"], ["v"]],
    "dynamic": {"+:1": {"bits": 8}, "-:.*q": {}, ".*k": {"group_size": -1}}})"));
  EXPECT_EQ(verdict(quantization, "1.k"), "int8/128+zero");
  EXPECT_EQ(verdict(quantization, "1.q"), "plain");
  EXPECT_EQ(verdict(quantization, "0.k"), "int4+zero");
  EXPECT_EQ(verdict(quantization, "0.v"), "int4/128+zero");
  EXPECT_EQ(verdict(quantization, "0.o"), "plain");
  EXPECT_EQ(verdict(quantization, "lm_head", Module::Kind::kHead), "int4/128+zero");
}

TEST(Quantization, SettingsMayLieBesideTheConfig) {
  const TempDir folder;
  EXPECT_EQ(read(nullptr, folder.path()).method, "");
  const Json nested = Json::parse(R"({"producer": {}, "quantization": {"quant_algo": "FP8"}})");
  EXPECT_EQ(verdict(read(nested, folder.path()), "q"), "fp8/tensor");
  folder.write(kAwqFile, R"({"w_bit": 4, "q_group_size": 64, "version": "GEMM"})");
  EXPECT_EQ(read(nullptr, folder.path()).method, "awq");
  EXPECT_EQ(verdict(read(nullptr, folder.path()), "q"), "int4/64+zero");
  folder.write(kGptqFile, R"({"bits": 8, "group_size": 32})");
  EXPECT_EQ(verdict(read(nullptr, folder.path()), "q"), "int8/32+zero");

  folder.write(kModelOptFile, R"({"producer": {"name": "modelopt"}, "quantization": {"quant_algo":
    "NVFP4", "kv_cache_quant_algo": "FP8", "exclude_modules": ["layers.1.*"]}})");
  for (const Json& section : {Json(), Json{{"quant_method", "modelopt"}}}) {
    const Quantization quantization = read(section, folder.path());
    EXPECT_EQ(verdict(quantization, "layers.10.q"), "fp4/16");
    EXPECT_EQ(verdict(quantization, "layers.1.q"), "plain");
    EXPECT_EQ(quantization.fp8_cache, Presence::kDeclared);
  }
  EXPECT_EQ(read(Json::parse(kFp8), folder.path()).method, "fp8");

  folder.write(kModelOptFile, R"({"quantization": {"quant_algo": "MXFP8"}})");
  EXPECT_THAT([&] { read(nullptr, folder.path()); },
              refused_with("hf_quant_config.json: quantization.quant_algo"));
}

}  // namespace
}  // namespace assay::testing
