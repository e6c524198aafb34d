#include "plan/plan.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace assay {
namespace {

constexpr std::size_t kMaxCachePages = 1 << 16;  // By default: four million tokens.

}  // namespace

Plan::Plan(Parts parts)
    : platform_(parts.platform),
      graphs_(parts.gpu.graphs),
      folder_(std::move(parts.folder)),
      architecture_(std::move(parts.architecture)),
      stored_(std::move(parts.stored)) {
  for (PlannedMatrix& matrix : parts.matrices) add(std::move(matrix));
  for (const WeightSpec& weight : architecture_->weights()) {
    if (weight.role != WeightSpec::Role::kVector) continue;
    const StoredWeight& stored = stored_->at(weight.name);
    sources_.emplace(weight.name, WeightSource{&stored, stored.format});
  }
  if (!unavailable(platform_)) {
    const bool has_fraction = platform_ != Platform::kCpu && !parts.cache_tokens;
    const auto whole = static_cast<double>(memory_bytes(platform_));
    machine_bytes_ = whole * (has_fraction ? parts.gpu.mem_fraction : 1);
  }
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
  return cache_page_bytes(platform_, architecture_->attention(), cache_.format);
}

std::size_t Plan::default_pages() const {
  // Where there is no memory to divide, the cache of one whole context shows what is needed.
  if (machine_bytes_.value_or(0) < resident_bytes()) {
    return divide_up(architecture_->context(), kPageTokens);
  }
  // The host's memory is shared with everything else.
  const std::size_t spare =
      (*machine_bytes_ - resident_bytes()) / (platform_ == Platform::kCpu ? 2 : 1);
  return std::clamp<std::size_t>(spare / page_bytes(), 1, kMaxCachePages);
}

std::size_t Plan::weight_bytes() const {
  std::size_t bytes = 0;
  for (const PlannedMatrix& matrix : matrices_) bytes += matrix.bytes();
  return bytes;
}

std::size_t Plan::resident_bytes() const {
  std::size_t bytes = 0;
  for (const PlannedMatrix& it : matrices_) {
    bytes += assay::resident_bytes(platform_, it.format, it.weight.shape[0], it.weight.shape[1]);
  }
  return bytes;
}

double Plan::bits_per_weight() const {
  std::size_t weights = 0;
  for (const PlannedMatrix& matrix : matrices_) weights += matrix.weights();
  return 8.0 * static_cast<double>(weight_bytes()) / static_cast<double>(weights);
}

std::unique_ptr<Model> Plan::load(WorkerPool& pool) const {
  const WeightLoader loader(*stored_, sources_, pool);
  return architecture_->load(loader, make_backend(platform_, pool, graphs_), cache_);
}

std::string describe_memory(const Plan& plan) {
  const std::string bytes = describe_bytes(plan.machine_bytes().value());
  if (plan.platform() == Platform::kCpu) return "this machine's " + bytes;
  const bool whole = plan.machine_bytes() == memory_bytes(plan.platform());
  return whole ? "the GPU's " + bytes : fmt::format("--mem_fraction of the GPU, {}", bytes);
}

std::string describe_bytes(std::size_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1024 ? fmt::format("{:.1f} MiB", mebibytes)
                          : fmt::format("{:.2f} GiB", mebibytes / 1024);
}

}  // namespace assay
