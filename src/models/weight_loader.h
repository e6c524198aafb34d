#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "base/worker_pool.h"
#include "models/stored_weights.h"
#include "quant/quantize.h"

namespace assay {

/// Where a model's weight comes from and what it becomes.
struct WeightSource {
  const StoredWeight* stored;
  Format format;  ///< That of quantized weights stays, but for its activations' data type.
  Rounding rounding = Rounding::kEven;
  std::string fused;  ///< Parts with this name and one format share their per-tensor scale.

  bool same_matrix(const WeightSource& other) const {
    return stored == other.stored && format == other.format && rounding == other.rounding;
  }
};

/// By declared name.
using WeightSources = std::map<std::string, WeightSource, std::less<>>;

/// Decodes or quantizes a checkpoint's weights as a model asks for them. Modules are named without
/// ".weight".
class WeightLoader {
 public:
  /// The typical size of each of a vector's values, worked out only if a format needs it.
  using Magnitudes = std::function<std::vector<float>()>;

  WeightLoader(const StoredWeights& stored, const WeightSources& sources, WorkerPool& pool)
      : stored_(stored), sources_(sources), pool_(pool) {}

  /// Whether two modules would load the same matrix.
  bool tied(const std::string& first, const std::string& second) const;

  RmsNorm norm(const std::string& module, float epsilon) const;

  /// The matrices of `modules`, which read one input, with their biases. Given the input's
  /// magnitudes, rotated formats are balanced (quant/balance.h).
  std::vector<LinearSpec::Part> parts(const std::vector<std::string>& modules,
                                      const Magnitudes& input = {}) const;

  std::vector<float> output_magnitudes(const std::string& module,
                                       std::span<const float> input) const;

  /// One for each layer, if the checkpoint has a cache_format().
  std::vector<CacheScales> cache_scales() const { return stored_.cache_scales(); }

  /// Takes what has been read of the checkpoint out of resident memory.
  void release() const;

 private:
  const WeightSource& source_of(const std::string& module) const;
  Matrix matrix(const std::string& module, const std::vector<std::string>& siblings,
                const std::shared_ptr<const Rotation>& rotation) const;
  float largest_in_fused(const std::vector<std::string>& modules, const WeightSource& part) const;
  std::vector<float> vector(const std::string& name) const;

  const StoredWeights& stored_;
  const WeightSources& sources_;
  WorkerPool& pool_;
};

}  // namespace assay
