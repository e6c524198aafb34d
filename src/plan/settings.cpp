#include "plan/settings.h"

#include <fmt/ranges.h>

#include <array>
#include <ranges>
#include <utility>

#include "base/spelling.h"

namespace assay {
namespace {

constexpr std::array<std::pair<std::string_view, Element>, 6> kDataTypes{
    {{"fp16", Element::kFloat16},
     {"float16", Element::kFloat16},
     {"bf16", Element::kBFloat16},
     {"bfloat16", Element::kBFloat16},
     {"fp32", Element::kFloat32},
     {"float32", Element::kFloat32}}};

std::optional<Element> read_data_type(const ModelOptions& options, Faults& faults) {
  if (!options.data_type) return {};
  for (const auto& [name, element] : kDataTypes) {
    if (same_letters(*options.data_type, name)) return element;
  }
  faults.add("--data_type: unknown type {}; choose from {}", in_quotes(*options.data_type),
             data_type_names());
  return {};
}

void check_data_type(const Recipe& recipe, Element data_type, Faults& faults) {
  for (const Choice* choice : recipe.choices()) {
    const std::optional<Format>& format = choice->method->layers;
    if (!format || format->weights.quantized() || format->weights.element == data_type) continue;
    faults.add("{}: '{}' contradicts --data_type {}; choose none, or leave --data_type out",
               choice->where, choice->name, name_of(data_type));
  }
}

GpuSettings read_gpu(const ModelOptions& options, std::optional<Platform> platform,
                     Findings& findings) {
  const auto require_gpu = [&](std::string_view flag) {
    if (platform != Platform::kCpu) return;
    findings.faults.add("{}: is for a GPU; add --hardware_platform cuda, or leave it out", flag);
  };
  if (options.mem_fraction) require_gpu("--mem_fraction");
  if (options.disable_cudagraph) require_gpu("--disable_cudagraph");
  if (options.mem_fraction && options.cache_tokens) {
    findings.note("--mem_fraction: has no effect beside --max_total_token_num");
  }
  return {options.mem_fraction.value_or(GpuSettings().mem_fraction), !options.disable_cudagraph};
}

}  // namespace

Settings::Settings(const ModelOptions& options, Findings& findings)
    : platform(read_platform(options.hardware_platform, findings.faults)),
      language(read_recipe(options.quant, "--quant", platform, findings)),
      vision(read_recipe(options.vit_quant, "--vit_quant", platform, findings)),
      data_type(read_data_type(options, findings.faults)),
      cache(options, findings),
      cache_tokens(options.cache_tokens),
      gpu(read_gpu(options, platform, findings)) {
  if (!data_type) return;
  check_data_type(language, *data_type, findings.faults);
  check_data_type(vision, *data_type, findings.faults);
}

std::optional<Platform> read_platform(const std::optional<std::string>& name, Faults& faults) {
  std::optional<Platform> platform;
  faults.attempt("--hardware_platform", [&] { platform = parse_platform(name.value_or("cpu")); });
  return platform;
}

std::string data_type_names() {
  return fmt::to_string(fmt::join(std::views::keys(kDataTypes), ", "));
}

}  // namespace assay
