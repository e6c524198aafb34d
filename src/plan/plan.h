#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/worker_pool.h"
#include "models/architecture.h"
#include "models/weight_loader.h"
#include "quant/method.h"

namespace assay {

struct ModelOptions {
  std::string model_dir;  ///< A folder or a hub name.
  const Method* method = &methods().front();
  Platform platform = Platform::kCpu;
  std::optional<int> cache_tokens;  ///< Unset: half of the memory that the weights leave.
};

struct PlannedMatrix {
  WeightSpec weight;
  const Method* method;
  std::string reason;  ///< Why it has this method.
  Format format;

  std::size_t weights() const { return weight.shape[0] * weight.shape[1]; }
  std::size_t bytes() const { return stored_bytes(format, weight.shape[0], weight.shape[1]); }
};

/// The validated answer for every weight of a model, made from headers alone.
class Plan {
 public:
  /// Downloads a hub model that is not cached. Refuses a model that cannot run.
  explicit Plan(const ModelOptions& options);

  const std::filesystem::path& folder() const { return folder_; }
  Model::Limits limits() const {
    return {architecture_->vocabulary(), architecture_->context(), static_cast<int>(cache_pages_)};
  }

  /// An LM head that is tied to the embedding table is not listed again.
  const std::vector<PlannedMatrix>& matrices() const { return matrices_; }
  std::size_t weight_bytes() const;
  double bits_per_weight() const;

  std::size_t cache_tokens() const { return cache_pages_ * kPageTokens; }
  std::size_t cache_bytes() const;

  /// Reads and quantizes the weights. `pool` outlives the model; the checkpoint need not.
  std::unique_ptr<Model> load(WorkerPool& pool) const;

 private:
  void add(const WeightSpec& weight, const Method& method);
  void size_cache(std::optional<int> tokens);

  Platform platform_;
  std::filesystem::path folder_;
  std::unique_ptr<const Architecture> architecture_;
  std::unique_ptr<const StoredWeights> stored_;
  WeightSources sources_;
  std::vector<PlannedMatrix> matrices_;
  std::size_t cache_pages_ = 0;
};

/// Refuses a platform that can be checked but not run.
void require_runnable(Platform platform);

}  // namespace assay
