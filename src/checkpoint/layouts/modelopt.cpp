// NVIDIA ModelOpt's exports for Hugging Face. Its `config_groups` is approximate, and is not read.

#include <fnmatch.h>

#include <array>

#include "checkpoint/layouts/readers.h"
#include "checkpoint/layouts/settings.h"

namespace assay {
namespace {

using enum Element;

struct Algorithm {
  std::string_view name;
  Format format;
};

constexpr std::array<Algorithm, 5> kAlgorithms{{
    {"FP8", {{kFloat8, kPerTensor}, {kFloat8, kPerTensor}, /*static_input=*/true}},
    {"FP8_PER_CHANNEL_PER_TOKEN", {{kFloat8}, {kFloat8}}},
    {"NVFP4", {kNvFp4, kNvFp4, /*static_input=*/true}},
    {"W4A16_NVFP4", {kNvFp4, kUnquantizedInput}},
    {"W8A16", {{kInt8}, kUnquantizedInput}},
}};

Layout read_layout(const Field& settings) {
  const Field name = settings["quant_algo"];
  const auto* algorithm = std::ranges::find(kAlgorithms, name.text(), &Algorithm::name);
  if (algorithm == kAlgorithms.end()) {
    name.unsupported(
        fmt::format("{} and a MIXED_PRECISION of them",
                    fmt::join(kAlgorithms | std::views::transform(&Algorithm::name), ", ")));
  }
  const Coding& weights = algorithm->format.weights;
  if (const Field size = settings["group_size"]; weights.grouped() && !size.is_null()) {
    if (read_group(size) != weights.block) size.unsupported("NVFP4 in groups of 16");
  }
  return {.format = algorithm->format,
          .codes = {"weight", byte_packing(weights.element)},
          .scales = {"weight_scale"},
          .outer_scale = "weight_scale_2",
          .input_scale = {"input_scale"}};
}

ModuleTest fitting(std::string glob) {
  return [glob = std::move(glob)](const Module& module) {
    return fnmatch(glob.c_str(), module.name.c_str(), FNM_NOESCAPE) == 0;
  };
}

Presence read_cache_algorithm(const Field& scheme) {
  if (scheme.is_null()) return Presence::kNo;
  if (!scheme.is_object()) {
    choice(scheme, {"FP8"});
  } else if (scheme["num_bits"].integer(1) != 8 || scheme["type"].text() != "float" ||
             scheme["dynamic"].flag_or(false)) {
    scheme.unsupported("a static FP8 cache");
  }
  return Presence::kDeclared;
}

}  // namespace

Quantization read_modelopt(const Field& section, Faults& faults) {
  Quantization quantization;
  std::vector<Rule>& rules = quantization.rules;
  faults.attempt([&] {
    quantization.fp8_cache =
        read_cache_algorithm(first_set(section, {"kv_cache_quant_algo", "kv_cache_scheme"}));
  });
  for (const Field& glob : first_set(section, {"exclude_modules", "ignore"}).items(kMostPatterns)) {
    rules.push_back({fitting(glob.text())});
  }

  const Field algorithm = section["quant_algo"];
  if (algorithm.is_null() && quantization.fp8_cache == Presence::kDeclared) return quantization;
  if (algorithm.text() != "MIXED_PRECISION") {
    quantize_layers(read_layout(section), rules);
    return quantization;
  }
  const Field layers = section["quantized_layers"];
  if (!layers.is_object()) layers.expected("each quantized module's algorithm");
  if (layers.members().size() > kMostPatterns) layers.reject("has too many modules");
  for (const auto& [name, settings] : layers.members()) {
    faults.attempt([&] {
      rules.push_back({named(name), std::make_shared<const Layout>(read_layout(settings))});
    });
  }
  return quantization;
}

}  // namespace assay
