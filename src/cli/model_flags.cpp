#include "cli/model_flags.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>
#include <spdlog/stopwatch.h>

#include <algorithm>
#include <utility>

#include "backend/cpu/isa.h"

namespace assay::cli {
namespace {

std::string methods_help(const std::optional<std::string>& platform_name) {
  Faults faults;
  const std::optional<Platform> chosen = read_platform(platform_name, faults);
  faults.refuse_if_any();
  const Platform platform = *chosen;
  return fmt::format("Methods on {}{}: {}", name_of(platform),
                     has_kernels(platform) ? "" : " (for check only)", method_names(platform));
}

}  // namespace

std::string methods_in(const Plan& plan) {
  std::vector<std::string_view> names;
  for (const auto role : {WeightSpec::Role::kLayer, WeightSpec::Role::kVocabulary}) {
    for (const PlannedMatrix& matrix : plan.matrices()) {
      if (matrix.weight.role != role || std::ranges::count(names, matrix.method) > 0) continue;
      names.emplace_back(matrix.method);
    }
  }
  return fmt::to_string(fmt::join(names, " + "));
}

void ModelFlags::declare(Flags& flags, ModelDir model_dir) {
  declare_model_dir(flags, model_dir);
  flags.optional("quant_type", options_.quant.type, "One of the methods below (default: none)");
  flags.optional("quant_cfg", options_.quant.cfg,
                 "A YAML file with methods per matrix and layer; it replaces --quant_type");
  declare_settings(flags);
  flags.on_refusal([this](Faults& faults) {
    Findings findings{faults};
    const Inspection inspection(
        options_, purpose_, purpose_ == Purpose::kCheck ? ChatUse::kIfPresent : ChatUse::kUnused,
        findings);
    faults = std::move(findings.faults);
  });
}

void ModelFlags::declare_shared(Flags& flags, ModelDir model_dir) {
  declare_model_dir(flags, model_dir);
  declare_settings(flags);
}

void ModelFlags::declare_model_dir(Flags& flags, ModelDir model_dir) {
  if (model_dir == ModelDir::kUndeclared) return;
  flags.optional("model_dir", options_.model_dir,
                 fmt::format("A model's folder, or its name on the Hugging Face hub{}",
                             purpose_ == Purpose::kRun ? "" : " (default: judge the flags alone)"));
  if (purpose_ == Purpose::kRun && model_dir == ModelDir::kRequired) flags.require("model_dir");
}

void ModelFlags::declare_settings(Flags& flags) {
  flags.optional("vit_quant_type", options_.vit_quant.type, "--quant_type for a vision tower");
  flags.optional("vit_quant_cfg", options_.vit_quant.cfg, "--quant_cfg for a vision tower");
  flags.optional("hardware_platform", options_.hardware_platform,
                 "cpu (the default) or cuda; check also takes musa");
  flags.optional(
      "data_type", options_.data_type,
      fmt::format("For what is not quantized: {} (default: as stored)", data_type_names()));
  flags.optional("llm_kv_type", options_.llm_kv_type,
                 fmt::format("The cache's quantization: {} (default: the checkpoint's, or None)",
                             CacheChoice::type_names()));
  flags.bounded("llm_kv_quant_group_size", options_.llm_kv_quant_group_size, 1,
                AttentionShape::kMaxHeadWidth,
                fmt::format("Dimensions per scale in a quantized cache (default: {})",
                            CacheChoice::kDefaultGroup));
  flags.bounded("max_total_token_num", options_.cache_tokens, 1, 1 << 26,
                "Cache capacity in tokens (default: half of the memory that the weights leave, "
                "or all that they leave of --mem_fraction)");
  flags.real("mem_fraction", options_.mem_fraction, 0, 1,
             fmt::format("The share of a GPU's memory for weights and cache (default: {})",
                         GpuSettings().mem_fraction));
  flags.toggle("disable_cudagraph", options_.disable_cudagraph,
               "Launch a GPU's kernels one by one; the output is the same");
  flags.bounded("threads", threads_, 1, 1024, "Compute threads (default: one per usable core)");
  flags.parsed("cpu_isa", cpu::select_isa,
               fmt::format("One of {} (default: the first that this processor has)",
                           fmt::join(cpu::isa_names(), ", ")));

  flags.footer("hardware_platform", methods_help);
}

Preflight ModelFlags::preflight(ChatUse chat) const {
  Preflight passed = assay::preflight(options_, chat);
  for (const std::string& note : passed.notes) spdlog::warn("{}", note);
  return passed;
}

std::unique_ptr<Deployment> ModelFlags::deploy(const Preflight& preflight,
                                               EngineOptions engine) const {
  engine.retained_tokens = options_.cache_tokens.value_or(engine.retained_tokens);
  const spdlog::stopwatch stopwatch;
  auto deployment = std::make_unique<Deployment>(preflight, threads_, engine);
  const Plan& plan = preflight.plan;
  spdlog::info(
      "loaded {} as {} in {:.2f} s: {}, {}{} threads, {}", *options_.model_dir, methods_in(plan),
      stopwatch.elapsed().count(), describe_bytes(plan.weight_bytes()),
      plan.cache_format() ? fmt::format("cache in {}, ", describe(*plan.cache_format())) : "",
      threads_, hardware_of(plan.platform()).isa);
  return deployment;
}

}  // namespace assay::cli
