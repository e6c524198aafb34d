#include "plan/draft.h"

#include <algorithm>
#include <array>
#include <utility>

#include "checkpoint/hub.h"
#include "plan/entry_checks.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

void check_platform(Platform platform, Purpose purpose, Findings& findings) {
  const std::optional<std::string> why = unavailable(platform);
  if (!why) return;
  if (purpose == Purpose::kRun) {
    findings.faults.add("--hardware_platform {}: {}. Use cpu, or the command `check`",
                        name_of(platform), *why);
  } else {
    findings.unchecked.push_back(
        fmt::format("whether it runs and fits on {}: {}", name_of(platform), *why));
  }
}

void check_kernels(Platform platform, std::span<const PlannedMatrix> matrices,
                   const AttentionShape& attention, std::optional<CacheFormat> cache,
                   Faults& faults) {
  const auto report = [&](const std::optional<std::string>& why) {
    if (why) faults.add("--hardware_platform {}: {}", name_of(platform), *why);
  };
  for (const PlannedMatrix& it : matrices)
    report(objection(platform, it.format, it.weight.shape[1]));
  report(objection(platform, attention, cache));
}

/// No family has a vision tower.
void check_vision(const Recipe& recipe, Findings& findings) {
  for (const Choice* choice : recipe.choices()) {
    if (choice->method == &methods().front()) continue;
    findings.faults.add(
        "{}: '{}' has nothing to act on: this model has no vision tower; choose none, or remove it",
        choice->where, choice->name);
  }
  for (const Entry& entry : recipe.entries) {
    findings.note("{}: has no effect: this model has no vision tower", entry.where);
  }
}

void check_memory(const Plan& plan, Faults& faults) {
  if (plan.fits()) return;
  const std::string memory = describe_memory(plan);
  if (plan.resident_bytes() > *plan.machine_bytes()) {
    faults.add(
        "--model_dir: the weights ({}) do not fit in {}; choose a smaller or more quantized "
        "model, or a larger {}",
        describe_bytes(plan.resident_bytes()), memory,
        plan.platform() == Platform::kCpu ? "machine" : "share or GPU");
  } else {
    faults.add(
        "--max_total_token_num: the weights ({}) and a cache of {} tokens ({}) do not fit in {}; "
        "choose fewer tokens, or a smaller --quant_type or --llm_kv_type",
        describe_bytes(plan.resident_bytes()), plan.cache_tokens(),
        describe_bytes(plan.cache_bytes()), memory);
  }
}

/// Takes each step whose inputs are there, so that no fault hides an independent one.
std::optional<Plan> plan_folder(const Settings& settings, const fs::path& folder, bool with_weights,
                                Findings& findings) {
  Faults& faults = findings.faults;
  std::optional<Field> config;
  std::unique_ptr<const Architecture> architecture;
  faults.attempt(kModelFlag, [&] {
    architecture = read_architecture(config.emplace(Field::read(folder / "config.json")));
  });
  std::unique_ptr<const Checkpoint> checkpoint;
  if (with_weights)
    faults.attempt(kModelFlag, [&] { checkpoint = std::make_unique<const Checkpoint>(folder); });
  if (!architecture) {
    if (config) faults.attempt(kModelFlag, [&] { read_quantization(folder, *config); });
    return {};
  }

  const std::vector<WeightSpec> weights = architecture->weights();
  check_entries(settings.language, weights, faults);
  note_idle_entries(settings.language, weights, findings);
  note_idle_fallback(settings.language, weights, findings);
  check_vision(settings.vision, findings);

  std::unique_ptr<const StoredWeights> stored;
  const auto read_stored = [&] {
    stored = std::make_unique<const StoredWeights>(folder, *config, *architecture,
                                                   std::exchange(checkpoint, nullptr));
  };
  // Where the tensors do not match, the methods are still judged against config.json.
  if (!faults.attempt(kModelFlag, read_stored)) faults.attempt(kModelFlag, read_stored);
  if (!stored) return {};
  for (const std::string& note : stored->notes()) findings.note("{}", note);
  std::vector<PlannedMatrix> matrices = assign_methods(settings, weights, *stored, findings);
  const std::optional<CacheFormat> cache = settings.cache.format(stored->cache_format(), findings);
  if (settings.platform) {
    check_kernels(*settings.platform, matrices, architecture->attention(), cache, faults);
  }
  if (!faults.empty()) return {};

  Plan plan({*settings.platform, folder, std::move(architecture), std::move(stored),
             std::move(matrices), cache, settings.cache_tokens, settings.gpu});
  check_memory(plan, faults);
  return plan;
}

/// Also true for weights that assay cannot read, which deserve their refusal.
bool has_weight_files(const fs::path& folder) {
  std::error_code unreadable;  // Refused with config.json.
  return std::ranges::any_of(fs::directory_iterator(folder, unreadable), [](const auto& file) {
    constexpr std::array kExtensions{".safetensors", ".bin", ".gguf", ".pt", ".pth"};
    return std::ranges::count(kExtensions, file.path().extension()) > 0 &&
           file.path().filename() != "training_args.bin";
  });
}

/// Downloads the weights only if config.json rules nothing out. Returns whether it did.
bool fetch_weights(const std::string& model, const Settings& settings, const fs::path& folder,
                   Findings so_far) {
  plan_folder(settings, folder, /*with_weights=*/false, so_far);
  if (so_far.faults.empty()) locate_model(model, ModelFiles::kAll);
  return so_far.faults.empty();
}

void draft_model(const std::string& model, Purpose purpose, Draft& draft, Findings& findings) {
  const fs::path folder = locate_model(model, ModelFiles::kConfig);
  const bool to_run = purpose == Purpose::kRun;
  findings.faults.attempt(kModelFlag, [&] {
    draft.folder = locate_model(model, ModelFiles::kAllButWeights);
    if (folder == model) {  // Not from the hub.
      draft.has_weights = to_run || has_weight_files(folder);
    } else {
      draft.has_weights = has_whole_checkpoint(folder) ||
                          (to_run && fetch_weights(model, draft.settings, folder, findings));
    }
  });
  draft.plan = plan_folder(draft.settings, folder, draft.has_weights, findings);
}

}  // namespace

Draft draft_plan(const ModelOptions& options, Purpose purpose, Findings& findings) {
  Draft draft{Settings(options, findings)};
  const Settings& settings = draft.settings;
  if (settings.platform) check_platform(*settings.platform, purpose, findings);
  if (!options.model_dir) {
    note_idle_entries(settings.language, findings);
    note_idle_entries(settings.vision, findings);
    findings.unchecked.emplace_back(
        "the model: without --model_dir, only flags and YAML are judged");
    return draft;
  }
  findings.faults.attempt(kModelFlag,
                          [&] { draft_model(*options.model_dir, purpose, draft, findings); });
  if (!draft.has_weights) {
    findings.unchecked.emplace_back(
        "the weights: they are not on disk, so config.json speaks for them");
  }
  return draft;
}

Plan make_plan(const ModelOptions& options) {
  Findings findings;
  Draft draft = draft_plan(options, Purpose::kRun, findings);
  findings.faults.refuse_if_any();
  return std::move(draft.plan).value();
}

}  // namespace assay
