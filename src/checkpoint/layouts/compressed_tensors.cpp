// compressed-tensors, which llm-compressor writes.

#include <algorithm>
#include <map>
#include <utility>

#include "base/spelling.h"
#include "checkpoint/layouts/readers.h"
#include "checkpoint/layouts/settings.h"

namespace assay {
namespace {

using enum Element;

constexpr std::string_view kRegexPrefix = "re:";

enum class Dynamic { kNo, kYes, kLocal };

/// The numbers of the weights, the activations or the cache.
struct Arguments {
  Coding coding;
  std::string_view strategy;
  Dynamic dynamic;
};

void refuse_unknown_keys(const Field& object, std::initializer_list<std::string_view> known) {
  for (const auto& [key, value] : object.members()) {
    if (std::ranges::count(known, key) == 0) require_unset(value, "what this unknown key asks for");
  }
}

Element read_element(const Field& arguments) {
  const Field bits = arguments["num_bits"];
  const Element integer = bits.is_null() ? kInt8 : read_integer_type(bits);
  if (choice(arguments["type"], {"int", "float"}) == "int") return integer;
  return integer == kInt8 ? kFloat8 : kFloat4;
}

Dynamic read_dynamic(const Field& dynamic) {
  if (!dynamic.is_text()) return dynamic.flag_or(false) ? Dynamic::kYes : Dynamic::kNo;
  choice(dynamic, {"local"});
  return Dynamic::kLocal;
}

Arguments read_arguments(const Field& arguments,
                         std::initializer_list<std::string_view> strategies) {
  Arguments read{{kInt8}};
  Coding& coding = read.coding;
  const Field size = arguments["group_size"];
  Faults faults;
  faults.attempt([&] {
    refuse_unknown_keys(
        arguments, {"actorder", "block_structure", "dynamic", "group_size", "num_bits", "observer",
                    "observer_kwargs", "scale_dtype", "strategy", "symmetric", "type", "zp_dtype"});
  });
  faults.attempt([&] { read.dynamic = read_dynamic(arguments["dynamic"]); });
  faults.attempt([&] {
    coding.element = read_element(arguments);
    coding.zero_points = !arguments["symmetric"].flag_or(true);
    if (coding.zero_points && !is_integer(coding.element)) {
      arguments["symmetric"].unsupported("zero points for integers alone");
    }
  });
  faults.attempt([&] {
    const Field strategy = arguments["strategy"];
    if (!strategy.is_null()) {
      read.strategy = choice(strategy, strategies);
    } else {
      read.strategy = size.is_null() ? "tensor" : read_group(size) == kPerRow ? "channel" : "group";
      if (std::ranges::count(strategies, read.strategy) == 0) size.unsupported("null here");
    }
    if (read.strategy == "tensor") coding.block = kPerTensor;
    if (read.strategy == "block") coding.block = read_block(arguments["block_structure"]);
    if (read.strategy.ends_with("group")) coding.block = read_group(size);
  });
  faults.refuse_if_any();

  if (read.strategy == "tensor_group") {
    coding.scale = kFloat8;
    if (coding != kNvFp4)
      arguments["strategy"].reject("tensor_group runs as FP4 in groups of 16 alone");
  } else if (arguments["scale_dtype"].text_or("").ends_with("uint8")) {
    coding.scale = kPowerOfTwo;
  }
  return read;
}

Coding read_weights(const Field& arguments) {
  auto [coding, strategy, dynamic] =
      read_arguments(arguments, {"tensor", "channel", "group", "tensor_group", "block"});
  if (dynamic != Dynamic::kNo) arguments["dynamic"].unsupported("weights with stored scales");
  if (coding.scale == kFloat32) coding.scale = Layout::kModelType;
  return coding;
}

void read_input(const Field& arguments, Format& format, std::vector<std::string>& notes) {
  auto [coding, strategy, dynamic] =
      read_arguments(arguments, {"tensor", "token", "group", "tensor_group"});
  if (const Field type = arguments["scale_dtype"]; !type.is_null() && coding != kNvFp4) {
    choice(type, {"torch.float32", "torch.bfloat16", "torch.float16"});
  }
  if (coding.element == kFloat4 && coding != kNvFp4) {
    arguments["strategy"].reject("FP4 activations run as tensor_group alone");
  }
  if (coding.zero_points && coding.grouped()) {
    arguments["symmetric"].unsupported("zero points per token or per tensor");
  }
  if ((dynamic == Dynamic::kLocal) != (coding == kNvFp4) ||
      (dynamic == Dynamic::kNo && strategy != "tensor")) {
    arguments["dynamic"].unsupported(
        R"(false per tensor, "local" per tensor_group, and true for the other strategies)");
  }
  if (dynamic == Dynamic::kYes && strategy == "tensor") {
    coding.block = kPerRow;
    const std::string note =
        "dynamic activations get a scale per token, not per tensor, so that a request does not "
        "depend on others in its batch";
    if (std::ranges::count(notes, note) == 0) notes.push_back(note);
  }
  format.activations = coding;
  format.static_input = dynamic != Dynamic::kYes;
}

/// Whether the weights need a stored group for each column.
bool read_act_order(const Field& order) {
  if (!order.is_text()) return order.flag_or(false);
  const std::string_view kind = choice(order, {"weight", "static", "group", "dynamic"});
  return kind == "group" || kind == "dynamic";
}

/// The names under which the writer can store such weights.
void require_format(const Field& format, const Coding& weights) {
  if (weights.has_outer_scale()) {
    choice(format, {"nvfp4-pack-quantized"});
  } else if (weights.element == kFloat4) {
    choice(format, {"mxfp4-pack-quantized"});
  } else if (weights.element == kFloat8) {
    choice(format, {"float-quantized", "naive-quantized", "mxfp8-quantized"});
  } else {
    choice(format, {"int-quantized", "naive-quantized", "pack-quantized"});
  }
}

Layout layout_of(const Format& format, bool in_words) {
  const Element element = format.weights.element;
  Layout layout{
      .format = format,
      .codes = {element == kFloat4 ? "weight_packed" : "weight", byte_packing(element)},
      .scales = {"weight_scale"},
      .zero_points = {{"weight_zero_point", byte_packing(kInt8)}},
      .group_index = "weight_g_idx",
      .outer_scale = "weight_global_scale",
      .input_scale = {format.activations.has_outer_scale() ? "input_global_scale" : "input_scale"},
      .input_zero_point = "input_zero_point",
      .outer_scales_divide = true};
  if (in_words) {
    Packing words{"I32", bits_of(element), 1 << (bits_of(element) - 1)};
    layout.codes = {"weight_packed", words};
    layout.shape = "weight_shape";
    words.along = Packing::Axis::kRows;
    layout.zero_points.push_back({"weight_zero_point", words});
  }
  return layout;
}

/// Null for a group that quantizes nothing.
std::shared_ptr<const Layout> read_scheme(const Field& group, const Field& section,
                                          std::vector<std::string>& notes) {
  const Field weights = group["weights"];
  const Field input = group["input_activations"];
  const Field stored_as = group["format"].is_null() ? section["format"] : group["format"];
  Format format{{}, kUnquantizedInput};
  bool act_order = false;

  Faults faults;
  faults.attempt([&] {
    refuse_unknown_keys(
        group, {"format", "input_activations", "output_activations", "targets", "weights"});
  });
  faults.attempt([&] { require_unset(group["output_activations"], "quantized outputs"); });
  if (weights.is_null()) {
    faults.attempt([&] { require_unset(input, "quantized attention, or inputs without weights"); });
    faults.refuse_if_any();
    return nullptr;
  }
  faults.attempt([&] {
    format.weights = read_weights(weights);
    if (stored_as.text() == "dense") {
      stored_as.reject("the weights were saved before compression; use save_compressed=True");
    }
    require_format(stored_as, format.weights);
  });
  if (!input.is_null()) faults.attempt([&] { read_input(input, format, notes); });
  faults.attempt([&] {
    act_order = read_act_order(weights["actorder"]) && format.weights.grouped();
    if (act_order && format.activations.grouped()) {
      weights["actorder"].unsupported(R"("weight" alone beside activations in groups)");
    }
  });
  faults.refuse_if_any();

  Layout layout = layout_of(format, same_letters(stored_as.text(), "pack-quantized"));
  layout.needs_group_index = act_order;
  return std::make_shared<const Layout>(std::move(layout));
}

/// An entry of `targets` or `ignore`, in the order of their precedence.
enum class Target { kName, kRegex, kClass };

Target target_kind(std::string_view entry) {
  if (entry.starts_with(kRegexPrefix)) return Target::kRegex;
  return entry == "Linear" || entry == "Embedding" ? Target::kClass : Target::kName;
}

ModuleTest read_target(const Field& entry) {
  const std::string& text = entry.text();
  if (target_kind(text) == Target::kName) return named(text);
  if (target_kind(text) == Target::kRegex) return matching(text.substr(kRegexPrefix.size()), entry);
  return [embedding = text == "Embedding"](const Module& module) {
    return (module.kind == Module::Kind::kEmbedding) == embedding;
  };
}

Presence read_cache(const Field& scheme) {
  if (scheme.is_null()) return Presence::kNo;
  const Arguments arguments = read_arguments(scheme, {"tensor", "attn_head"});
  if (arguments.coding.element != kFloat8 || arguments.dynamic != Dynamic::kNo) {
    scheme.reject("only a static FP8 cache can be read; set this to null and choose --llm_kv_type");
  }
  return Presence::kDeclared;
}

}  // namespace

Quantization read_compressed_tensors(const Field& section, Faults& faults) {
  Quantization quantization;
  faults.attempt([&] {
    const Field sparsity = section["sparsity_config"];
    if (sparsity["format"].text_or("") != "dense") require_unset(sparsity, "sparse layouts");
  });
  faults.attempt([&] { require_unset(section["moe_sparsity_config"], "pruned experts"); });
  faults.attempt([&] { require_unset(section["transform_config"], "transforms"); });
  faults.attempt([&] { quantization.fp8_cache = read_cache(section["kv_cache_scheme"]); });
  faults.attempt([&] {
    for (const Field& entry : section["ignore"].items(kMostPatterns)) {
      faults.attempt([&] { quantization.rules.push_back({read_target(entry)}); });
    }
  });

  // Of two groups with the same target, the later one has it.
  std::map<std::pair<Target, std::string>, Rule> targets;
  const Field groups = section["config_groups"];
  if (groups.members().size() > kMostPatterns) groups.reject("has too many groups");
  for (const auto& [name, group] : groups.members()) {
    std::shared_ptr<const Layout> layout;
    faults.attempt([&] { layout = read_scheme(group, section, quantization.notes); });
    faults.attempt([&] {
      if (group["targets"].is_null()) group["targets"].expected("an array");
      for (const Field& entry : group["targets"].items()) {
        targets[{target_kind(entry.text()), entry.text()}] = {read_target(entry), layout};
        if (targets.size() > kMostPatterns) groups.reject("has too many targets");
      }
    });
  }
  for (auto& [target, rule] : targets) quantization.rules.push_back(std::move(rule));
  return quantization;
}

}  // namespace assay
