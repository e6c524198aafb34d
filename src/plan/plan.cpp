#include "plan/plan.h"

#include <algorithm>

#include "backend/cpu/cpu_backend.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "base/machine.h"
#include "checkpoint/hub.h"

namespace assay {
namespace {

constexpr std::size_t kMebibyte = 1 << 20;
constexpr std::size_t kMaxCachePages = 1 << 16;  // By default: four million tokens.

void require_method(const Method& method, Platform platform) {
  if (method.runs_on(platform)) return;
  const std::string names = method_names(platform);
  if (names.empty()) {
    refuse("--hardware_platform {}: this build has no kernels for it; use cpu", name_of(platform));
  }
  refuse("--quant_type {} does not run on --hardware_platform {}, which has: {}", method.name,
         name_of(platform), names);
}

}  // namespace

void require_runnable(Platform platform) {
  if (platform == Platform::kCpu) return;
  refuse("--hardware_platform {}: this build runs on cpu alone", name_of(platform));
}

Plan::Plan(const ModelOptions& options) : platform_(options.platform) {
  require_method(*options.method, platform_);
  // A model that cannot run is refused before its weights are downloaded.
  read_architecture(
      Field::read(locate_model(options.model_dir, ModelFiles::kConfig) / "config.json"));
  folder_ = locate_model(options.model_dir, ModelFiles::kAll);
  const Field config = Field::read(folder_ / "config.json");
  architecture_ = read_architecture(config);
  stored_ = std::make_unique<const StoredWeights>(folder_, config, *architecture_,
                                                  std::make_unique<const Checkpoint>(folder_));
  for (const WeightSpec& weight : architecture_->weights()) add(weight, *options.method);
  size_cache(options.cache_tokens);
}

void Plan::add(const WeightSpec& weight, const Method& method) {
  using enum WeightSpec::Role;
  const std::optional<Format>& chosen = weight.role == kLayer ? method.layers : method.vocabulary;
  const StoredWeight& stored = stored_->at(weight.name);
  Format format = stored.format;
  if (weight.role != kVector)
    format = with_data_type(chosen.value_or(format), stored_->data_type());
  const bool stored_already = !weight.tied_to.empty() && sources_.contains(weight.tied_to) &&
                              sources_.at(weight.tied_to).stored == &stored;
  if (weight.role != kVector && !stored_already) {
    const bool left_out = !chosen && method.layers;
    matrices_.push_back({weight, left_out ? &methods().front() : &method,
                         left_out ? fmt::format("{} leaves it", method.name) : "--quant_type",
                         format});
  }
  sources_.emplace(weight.name, WeightSource{&stored, format, method.rounding, weight.fused});
}

void Plan::size_cache(std::optional<int> tokens) {
  const std::size_t page = cpu::cache_page_bytes(architecture_->attention(), {});
  const std::size_t memory = available_memory();
  const std::size_t spare = memory - std::min(memory, weight_bytes());
  cache_pages_ = tokens ? divide_up(*tokens, kPageTokens)
                        : std::clamp<std::size_t>(spare / 2 / page, 1, kMaxCachePages);
  if (platform_ == Platform::kCpu && cache_bytes() > spare) {
    refuse(
        "the weights ({} MiB) and a cache of {} tokens ({} MiB) do not fit in this machine's {} "
        "MiB; "
        "choose a smaller --quant_type or --max_total_token_num",
        weight_bytes() / kMebibyte, cache_tokens(), cache_bytes() / kMebibyte, memory / kMebibyte);
  }
}

std::size_t Plan::weight_bytes() const {
  std::size_t bytes = 0;
  for (const PlannedMatrix& matrix : matrices_) bytes += matrix.bytes();
  return bytes;
}

double Plan::bits_per_weight() const {
  std::size_t weights = 0;
  for (const PlannedMatrix& matrix : matrices_) weights += matrix.weights();
  return 8.0 * static_cast<double>(weight_bytes()) / static_cast<double>(weights);
}

std::size_t Plan::cache_bytes() const {
  return cache_pages_ * cpu::cache_page_bytes(architecture_->attention(), {});
}

std::unique_ptr<Model> Plan::load(WorkerPool& pool) const {
  require_runnable(platform_);
  const WeightLoader loader(*stored_, sources_, pool);
  return architecture_->load(loader, cpu::make_backend(pool), {cache_pages_});
}

}  // namespace assay
