#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "backend/platforms.h"
#include "base/worker_pool.h"
#include "models/architecture.h"
#include "models/weight_loader.h"
#include "plan/assignment.h"

namespace assay {

/// The validated answer for every weight of a model, made from headers alone (plan/draft.h).
class Plan {
 public:
  struct Parts {
    Platform platform;
    std::filesystem::path folder;
    std::unique_ptr<const Architecture> architecture;
    std::unique_ptr<const StoredWeights> stored;
    std::vector<PlannedMatrix> matrices;
    std::optional<CacheFormat> cache_format;
    std::optional<int> cache_tokens;
    GpuSettings gpu;
  };

  explicit Plan(Parts parts);

  Platform platform() const { return platform_; }
  const std::filesystem::path& folder() const { return folder_; }
  Model::Limits limits() const {
    return {architecture_->vocabulary(), architecture_->context(), static_cast<int>(cache_.pages)};
  }

  /// An LM head that is tied to the embedding table, and has its format, is not listed again.
  const std::vector<PlannedMatrix>& matrices() const { return matrices_; }
  std::size_t weight_bytes() const;
  double bits_per_weight() const;

  const std::optional<CacheFormat>& cache_format() const { return cache_.format; }
  std::size_t cache_tokens() const { return cache_.pages * kPageTokens; }
  std::size_t cache_bytes() const { return cache_.pages * page_bytes(); }

  /// The weights as the platform holds them, which on a GPU can be a little more than stored.
  std::size_t resident_bytes() const;
  /// The memory that the model may take, if it can run on this machine.
  std::optional<std::size_t> machine_bytes() const { return machine_bytes_; }
  bool fits() const {
    return !machine_bytes_ || resident_bytes() + cache_bytes() <= *machine_bytes_;
  }

  /// Reads and quantizes the weights. `pool` outlives the model; the checkpoint need not.
  std::unique_ptr<Model> load(WorkerPool& pool) const;

 private:
  void add(PlannedMatrix matrix);
  std::size_t page_bytes() const;
  std::size_t default_pages() const;

  Platform platform_;
  bool graphs_;
  std::filesystem::path folder_;
  std::unique_ptr<const Architecture> architecture_;
  std::unique_ptr<const StoredWeights> stored_;
  WeightSources sources_;
  std::vector<PlannedMatrix> matrices_;
  std::optional<std::size_t> machine_bytes_;
  CacheSpec cache_;
};

/// Such as "this machine's 23.54 GiB", for a plan that has machine_bytes().
std::string describe_memory(const Plan& plan);

/// Such as "256.6 MiB".
std::string describe_bytes(std::size_t bytes);

}  // namespace assay
