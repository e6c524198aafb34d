#include "cli/model_flags.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>
#include <spdlog/stopwatch.h>

#include "backend/cpu/isa.h"

namespace assay::cli {

void ModelFlags::declare(Flags& flags) {
  flags.required("model_dir", options_.model_dir,
                 "A model's folder, or its name on the Hugging Face hub");
  flags.parsed(
      "quant_type", [this](const std::string& name) { options_.method = &parse_method(name); },
      fmt::format("One of {} (default: {})", method_names(), options_.method->name));
  flags.parsed(
      "hardware_platform",
      [this](const std::string& name) { options_.platform = parse_platform(name); },
      "cpu (the default); check also takes musa");
  flags.bounded("threads", threads_, 1, 1024, "Compute threads (default: one per usable core)");
  flags.parsed("cpu_isa", cpu::select_isa,
               fmt::format("One of {} (default: the first that this processor has)",
                           fmt::join(cpu::isa_names(), ", ")));
  flags.bounded("max_total_token_num", options_.cache_tokens, 1, 1 << 26,
                "Cache capacity in tokens (default: half of the memory that the weights leave)");
}

Preflight ModelFlags::preflight() const {
  require_runnable(options_.platform);
  return Preflight(options_);
}

std::unique_ptr<Deployment> ModelFlags::deploy(const Preflight& preflight,
                                               EngineOptions engine) const {
  engine.retained_tokens = options_.cache_tokens.value_or(engine.retained_tokens);
  const spdlog::stopwatch stopwatch;
  auto deployment = std::make_unique<Deployment>(preflight, threads_, engine);
  spdlog::info("loaded {} as {} in {:.2f} s: {} MiB, {} threads, {}", options_.model_dir,
               options_.method->name, stopwatch.elapsed().count(),
               preflight.plan.weight_bytes() >> 20, threads_, cpu::selected_isa());
  return deployment;
}

}  // namespace assay::cli
