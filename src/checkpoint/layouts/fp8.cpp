// `quant_method: fp8`: DeepSeek's and transformers' blocks, and AutoFP8's scale per tensor.

#include "checkpoint/layouts/readers.h"
#include "checkpoint/layouts/settings.h"

namespace assay {
namespace {

using enum Element;

/// As transformers reads a list of modules: a pattern for the start of a name, or its end.
ModuleTest listed_as(const Field& entry) {
  const std::string& text = entry.text();
  if (text.find_first_of("*+?^$|\\([{") != text.npos) return matching(text, entry);
  return [text](const Module& module) {
    return module.name.starts_with(text) || module.name.ends_with(text);
  };
}

Format read_format(const Field& section, Faults& faults) {
  Format format{{kFloat8, kPerTensor}, {kFloat8}};
  faults.attempt([&] { choice(section["fmt"], {"e4m3", "float8_e4m3fn"}); });
  faults.attempt([&] {
    if (section["weight_block_size"].is_null()) return;
    format.weights.block = read_block(section["weight_block_size"]);
    format.activations.block.columns = format.weights.block.columns;
  });
  faults.attempt([&] {
    if (choice(section["scale_fmt"], {"float", "ue8m0"}) == "float") return;
    format.weights.scale = kPowerOfTwo;
    if (format.activations.grouped()) format.activations.scale = kPowerOfTwo;
  });
  faults.attempt([&] {
    format.static_input = choice(section["activation_scheme"], {"dynamic", "static"}) == "static";
    if (format.static_input) format.activations = {kFloat8, kPerTensor};
  });
  // GPTQModel writes this method too, with scales that divide.
  faults.attempt(
      [&] { require_unset(section["weight_scale_semantics"], "GPTQModel's FP8 layout"); });
  return format;
}

}  // namespace

Quantization read_fp8(const Field& section, Faults& faults) {
  Layout layout{.format = read_format(section, faults),
                .codes = {"weight", byte_packing(kFloat8)},
                .scales = {"weight_scale_inv", "weight_scale"},  // Both multiply.
                .input_scale = {"input_scale", "activation_scale"}};
  const auto shared = std::make_shared<const Layout>(layout);

  Quantization quantization{.fp8_cache = Presence::kPossible};
  faults.attempt([&] {
    if (section["kv_cache_scheme"].is_null()) return;
    choice(section["kv_cache_scheme"], {"static"});
    quantization.fp8_cache = Presence::kDeclared;
  });
  // Readers disagree on how much an entry matches, so the tensors have the last word.
  for (const char* key : {"modules_to_not_convert", "ignored_layers"}) {
    for (const Field& entry : section[key].items(kMostPatterns)) {
      faults.attempt(
          [&] { quantization.rules.push_back({listed_as(entry), shared, /*tentative=*/true}); });
    }
  }
  quantize_layers(layout, quantization.rules);
  return quantization;
}

}  // namespace assay
