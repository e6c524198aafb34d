#include "plan/plan.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/cpu_backend.h"
#include "base/arithmetic.h"
#include "base/machine.h"

namespace assay {
namespace {

constexpr std::size_t kMaxCachePages = 1 << 16;  // By default: four million tokens.

}  // namespace

Plan::Plan(Parts parts)
    : folder_(std::move(parts.folder)),
      architecture_(std::move(parts.architecture)),
      stored_(std::move(parts.stored)) {
  for (PlannedMatrix& matrix : parts.matrices) add(std::move(matrix));
  for (const WeightSpec& weight : architecture_->weights()) {
    if (weight.role != WeightSpec::Role::kVector) continue;
    const StoredWeight& stored = stored_->at(weight.name);
    sources_.emplace(weight.name, WeightSource{&stored, stored.format});
  }
  if (parts.platform == Platform::kCpu) machine_bytes_ = available_memory();
  cache_.format = parts.cache_format;
  cache_.pages = parts.cache_tokens ? divide_up(*parts.cache_tokens, kPageTokens) : default_pages();
}

void Plan::add(PlannedMatrix matrix) {
  const WeightSpec& weight = matrix.weight;
  const WeightSource source{&stored_->at(weight.name), matrix.format, matrix.rounding,
                            weight.fused};
  sources_.emplace(weight.name, source);
  const auto twin = sources_.find(weight.tied_to);
  if (twin == sources_.end() || !twin->second.same_matrix(source)) {
    matrices_.push_back(std::move(matrix));
  }
}

std::size_t Plan::page_bytes() const {
  return cpu::cache_page_bytes(architecture_->attention(), cache_.format);
}

std::size_t Plan::default_pages() const {
  // Where there is no memory to divide, the cache of one whole context shows what is needed.
  if (machine_bytes_.value_or(0) < weight_bytes()) {
    return divide_up(architecture_->context(), kPageTokens);
  }
  const std::size_t spare = *machine_bytes_ - weight_bytes();
  return std::clamp<std::size_t>(spare / 2 / page_bytes(), 1, kMaxCachePages);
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

std::unique_ptr<Model> Plan::load(WorkerPool& pool) const {
  const WeightLoader loader(*stored_, sources_, pool);
  return architecture_->load(loader, cpu::make_backend(pool), cache_);
}

std::string describe_bytes(std::size_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1024 ? fmt::format("{:.1f} MiB", mebibytes)
                          : fmt::format("{:.2f} GiB", mebibytes / 1024);
}

}  // namespace assay
