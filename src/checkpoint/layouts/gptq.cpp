// The layout of AutoGPTQ and GPTQModel.

#include <array>

#include "base/spelling.h"
#include "checkpoint/layouts/readers.h"
#include "checkpoint/layouts/settings.h"

namespace assay {
namespace {

/// `sym` is not among them: the zero points are stored either way, and old files misstate it.
struct Settings {
  Element element = Element::kInt4;
  Block group = kPerRow;
  bool act_order = false;
  bool version_1 = true;
};

/// What the whole model's settings, or one entry of `dynamic`, make of `settings`.
Settings overridden(Settings settings, const Field& section, Faults& faults) {
  const auto if_set = [&](std::string_view key, const auto& read) {
    if (const Field field = section[key]; !field.is_null()) faults.attempt([&] { read(field); });
  };
  if_set("bits", [&](const Field& bits) { settings.element = read_integer_type(bits); });
  if_set("group_size", [&](const Field& size) { settings.group = read_group(size); });
  if_set("desc_act", [&](const Field& flag) { settings.act_order = flag.flag(); });
  if_set("pack_dtype", [](const Field& type) { choice(type, {"int32"}); });
  if_set("is_marlin_format", [](const Field& flag) { require_unset(flag, "Marlin's layout"); });
  refuse_extensions(section, faults);
  return settings;
}

Layout layout_of(const Settings& settings) {
  const int bits = bits_of(settings.element);
  const Packing codes{.dtype = "I32", .bits = bits, .offset = 1 << (bits - 1), .transposed = true};
  Packing zero_points = codes;
  zero_points.along = Packing::Axis::kRows;
  if (settings.version_1) zero_points.lowered_by = bits == 4 ? 0x11111111 : 0x01010101;
  return {.format = {{settings.element, settings.group, Element::kFloat16, /*zero_points=*/true},
                     kUnquantizedInput},
          .codes = {"qweight", codes},
          .scales = {"scales"},
          .scales_transposed = true,
          .zero_points = {{"qzeros", zero_points}},
          .group_index = "g_idx",
          .needs_group_index = settings.act_order && settings.group != kPerRow};
}

/// Optimum's lists of what is quantized within a layer.
ModuleTest layer_not_among(const Field& lists) {
  std::vector<std::string> endings;
  for (const Field& list : lists.items(kMostPatterns)) {
    for (const Field& name : list.one_or_many()) endings.push_back(name.text());
  }
  return [endings](const Module& module) {
    const auto ends = [&](const std::string& ending) { return module.name.ends_with(ending); };
    return module.kind == Module::Kind::kLayer && std::ranges::none_of(endings, ends);
  };
}

constexpr std::array kVersionKeys{"checkpoint_format", "format"};

bool is_version_1(const Field& section) {
  return choice(first_set(section, {kVersionKeys[0], kVersionKeys[1]}), {"gptq", "gptq_v2"}) ==
         "gptq";
}

}  // namespace

void require_one_gptq_version(const Field& section, const Field& file) {
  const bool version_1 = is_version_1(section);
  for (const Field& settings : {section, file}) {
    for (const char* key : kVersionKeys) {
      const Field stated = settings[key];
      if (stated.is_null() || same_letters(stated.text(), version_1 ? "gptq" : "gptq_v2")) continue;
      stated.reject(fmt::format(
          "is '{:.20}', but the other settings mean {}, and the tensors cannot tell; set "
          "checkpoint_format and format in every file to the one that the writer used",
          stated.text(), version_1 ? "gptq" : "gptq_v2"));
    }
  }
}

Quantization read_gptq(const Field& section, Faults& faults) {
  if (section["bits"].is_null()) faults.attempt([&] { section["bits"].expected("4 or 8"); });
  Settings settings = overridden({}, section, faults);
  faults.attempt([&] { settings.version_1 = is_version_1(section); });

  Quantization quantization;
  std::vector<Rule>& rules = quantization.rules;
  if (const Field lists = section["modules_in_block_to_quantize"]; !lists.is_null()) {
    rules.push_back({layer_not_among(lists)});
  }
  const bool head = section["lm_head"].flag_or(false);
  const auto is_declared = [head](const Module& module) {
    return module.kind == Module::Kind::kLayer || (head && module.kind == Module::Kind::kHead);
  };
  const auto add = [&](const ModuleTest& matches, const Settings& chosen) {
    const auto layout = std::make_shared<const Layout>(layout_of(chosen));
    rules.push_back({[=](const Module& it) { return is_declared(it) && matches(it); }, layout});
    rules.push_back({[=](const Module& it) { return !is_declared(it) && matches(it); }, layout,
                     /*tentative=*/true});
  };

  const Field dynamic = section["dynamic"];
  if (dynamic.members().size() > kMostPatterns) dynamic.reject("has too many patterns");
  std::vector<Rule> skipped;  // They win wherever they stand.
  for (const auto& [key, overrides] : dynamic.members()) {
    faults.attempt([&] {
      const bool skips = key.starts_with("-:");
      const ModuleTest matches =
          matching(std::string_view(key).substr(skips || key.starts_with("+:") ? 2 : 0), overrides);
      if (skips) return skipped.push_back({matches});
      add(matches, overridden(settings, overrides, faults));
    });
  }
  rules.insert(rules.begin(), skipped.begin(), skipped.end());
  add([](const Module&) { return true; }, settings);
  return quantization;
}

}  // namespace assay
