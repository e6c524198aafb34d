#include "evidence/provenance.h"

#include <nlohmann/json.hpp>
#include <ranges>

#include "base/hash.h"
#include "base/progress.h"
#include "base/version.h"
#include "checkpoint/hub.h"

namespace assay {

namespace fs = std::filesystem;

std::string public_name(const std::string& path_or_hub_name) {
  if (!fs::exists(path_or_hub_name)) return path_or_hub_name;
  const fs::path path = fs::absolute(path_or_hub_name).lexically_normal();
  const std::string name = (path.has_filename() ? path : path.parent_path()).filename();
  return Json::parse(json_text(name));  // As it will be stored, if it is not UTF-8.
}

Json describe_files(const fs::path& model_folder) {
  const std::set<std::string> names = model_files(model_folder);
  Progress progress("hashing the model", names.size(), "files");
  Json files = Json::array();
  for (const std::string& name : names) {
    const fs::path path = model_folder / name;
    files.push_back({{"name", name}, {"size", file_size(path)}, {"sha256", file_sha256(path)}});
    progress.advance();
  }
  return files;
}

std::string plan_log(const Plan& plan) {
  std::string rows;
  for (const PlannedMatrix& matrix : plan.matrices()) {
    const WeightSpec& weight = matrix.weight;
    rows += json_text({{"name", weight.name},
                       {"part", weight.part},
                       {"layer", weight.layer},
                       {"rows", weight.shape[0]},
                       {"columns", weight.shape[1]},
                       {"method", matrix.method},
                       {"format", describe(matrix.format)},
                       {"bytes", matrix.bytes()}});
    rows += '\n';
  }
  return rows;
}

std::string recipe_log(const Recipe& recipe) {
  Json entries = Json::array();
  for (const Entry& entry : recipe.entries) {
    Json& it =
        entries.emplace_back(Json{{"name", entry.name}, {"quant_type", entry.choice.method->name}});
    if (!entry.layers) continue;
    const auto numbers = std::views::keys(*entry.layers);
    it["layer_nums"] = std::vector(numbers.begin(), numbers.end());
  }
  return json_text({{"quant_type", recipe.fallback.method->name}, {"mix_bits", entries}}) + '\n';
}

Json describe_plan(const Plan& plan, const ModelOptions& options) {
  const std::optional<CacheFormat>& cache = plan.cache_format();
  return {{"data_type", options.data_type},
          {"llm_kv_type", options.llm_kv_type},
          {"llm_kv_quant_group_size", options.llm_kv_quant_group_size},
          {"cache_format", cache ? Json(describe(*cache)) : Json()},
          {"matrices_sha256", sha256(plan_log(plan))}};
}

ModelOptions plan_options(const Field& plan, std::string model_dir, std::string recipe_path) {
  ModelOptions options{.model_dir = std::move(model_dir), .quant = {.cfg = std::move(recipe_path)}};
  if (!plan["data_type"].is_null()) options.data_type = plan["data_type"].text();
  if (!plan["llm_kv_type"].is_null()) options.llm_kv_type = plan["llm_kv_type"].text();
  if (const Field group = plan["llm_kv_quant_group_size"]; !group.is_null()) {
    options.llm_kv_quant_group_size = group.integer(1, AttentionShape::kMaxHeadWidth);
  }
  return options;
}

Json describe_software() {
  return {{"assay", version()},
          {"compiler", __VERSION__},
          {"executable_sha256", file_sha256("/proc/self/exe")}};
}

Json describe_hardware(Platform platform, int threads) {
  const Hardware hardware = hardware_of(platform);
  return {{"platform", name_of(platform)},
          {"processor", hardware.processor},
          {"isa", hardware.isa},
          {"threads", threads}};
}

}  // namespace assay
