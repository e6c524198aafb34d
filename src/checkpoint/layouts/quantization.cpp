#include "checkpoint/layouts/quantization.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "base/faults.h"
#include "base/spelling.h"
#include "checkpoint/layouts/readers.h"
#include "checkpoint/layouts/settings.h"
#include "checkpoint/ledger.h"

namespace assay {
namespace {

struct Family {
  std::string_view method;
  Quantization (*read)(const Field& section, Faults& faults);
};

constexpr std::array<Family, 5> kFamilies{{
    {"awq", read_awq},
    {"compressed-tensors", read_compressed_tensors},
    {"fp8", read_fp8},
    {"gptq", read_gptq},
    {"modelopt", read_modelopt},
}};

struct Section {
  Field settings;
  std::string_view implied_method;  ///< By where the settings are, if they do not name one.
};

bool is_modelopt(const Field& settings) {
  const Field method = settings["quant_method"];
  return method.is_null() ? !settings["quant_algo"].is_null() || !settings["producer"].is_null()
                          : method.text().starts_with("modelopt");
}

std::optional<Section> find_section(const std::filesystem::path& folder, const Field& config) {
  const Field own = first_set(config, {"quantization_config", "quantization"});  // Or MLX's.
  if (!own.is_null() && !is_modelopt(own)) return Section{own};
  if (const Field old = config["compression_config"]; !old.is_null()) {
    return Section{old, "compressed-tensors"};
  }
  // ModelOpt's section in config.json is a partial copy of its file.
  if (const Field file = Field::read_if_present(folder / kModelOptFile); !file.is_null()) {
    if (!file["quantization"].is_object()) file["quantization"].expected("an object");
    return Section{file["quantization"], "modelopt"};
  }
  if (!own.is_null())
    return Section{own["quantization"].is_null() ? own : own["quantization"], "modelopt"};
  for (const auto& [name, method] : {std::pair(kGptqFile, "gptq"), std::pair(kAwqFile, "awq")}) {
    const Field file = Field::read_if_present(folder / name);
    if (!file.is_null()) return Section{file, method};
  }
  return std::nullopt;
}

const Family& family_of(const Section& section) {
  const Field method = section.settings["quant_method"];
  const std::string names =
      fmt::to_string(fmt::join(kFamilies | std::views::transform(&Family::method), ", "));
  std::string_view name = section.implied_method;
  if (name != "modelopt" && !method.is_null()) name = method.text();
  if (name.empty())
    method.reject(fmt::format("is missing, as in MLX's files; assay supports {}", names));
  const auto* family = std::ranges::find_if(
      kFamilies, [&](const Family& other) { return same_letters(name, other.method); });
  if (family == kFamilies.end()) method.unsupported(names);
  return *family;
}

}  // namespace

const Rule* Quantization::rule_for(std::span<const Module> names) const {
  for (const Rule& rule : rules) {
    if (std::ranges::any_of(names, std::cref(rule.matches))) return &rule;
  }
  return nullptr;
}

Quantization read_quantization(const std::filesystem::path& folder, const Field& config) {
  Quantization quantization;
  Faults faults;
  faults.attempt([&] {
    const std::optional<Section> section = find_section(folder, config);
    if (!section) return;
    const Family& family = family_of(*section);
    quantization = family.read(section->settings, faults);
    quantization.method = family.method;
    if (family.read == read_gptq) {
      require_one_gptq_version(section->settings, Field::read_if_present(folder / kGptqFile));
    }
  });
  if (faults.empty()) return quantization;
  refuse_listing(fmt::format("{}: cannot run this quantized checkpoint; take another export of the "
                             "model, or the unquantized one with --quant_type",
                             folder.string()),
                 faults.messages());
}

}  // namespace assay
