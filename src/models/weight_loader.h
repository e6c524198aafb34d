#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "base/worker_pool.h"
#include "checkpoint/checkpoint.h"

namespace assay {

/// Where a model's weight comes from and what it becomes.
struct WeightSource {
  const StoredTensor* tensor;  ///< Floating-point, of the declared shape.
  Format format;
};

/// By declared name.
using WeightSources = std::map<std::string, WeightSource, std::less<>>;

/// Token vectors, read from the mapped checkpoint: exact, and resident only where they are used.
class Embedding {
 public:
  Embedding(std::shared_ptr<const Checkpoint> checkpoint, FloatMatrix table)
      : checkpoint_(std::move(checkpoint)), table_(std::move(table)) {}

  void look_up(std::span<const Token> tokens, Rows output) const;

 private:
  std::shared_ptr<const Checkpoint> checkpoint_;
  FloatMatrix table_;
};

/// Quantizes a checkpoint's weights as a model asks for them. Modules are named without ".weight".
class WeightLoader {
 public:
  /// The typical size of each of a vector's values, worked out only if a format needs it.
  using Magnitudes = std::function<std::vector<float>()>;

  WeightLoader(std::shared_ptr<const Checkpoint> checkpoint, const WeightSources& sources,
               WorkerPool& pool)
      : checkpoint_(std::move(checkpoint)), sources_(sources), pool_(pool) {}

  Embedding embedding(const std::string& module) const;
  RmsNorm norm(const std::string& module, float epsilon) const;

  /// The matrices of `modules`, which read one input, with their biases. Given the input's
  /// magnitudes, rotated formats are balanced (quant/balance.h).
  std::vector<LinearSpec::Part> parts(const std::vector<std::string>& modules,
                                      const Magnitudes& input = {}) const;

  std::vector<float> output_magnitudes(const std::string& module,
                                       std::span<const float> input) const;

  /// Takes what has been read of the checkpoint out of resident memory.
  void release() const;

 private:
  FloatMatrix matrix(const std::string& module) const;
  std::vector<float> vector(const std::string& name) const;

  std::shared_ptr<const Checkpoint> checkpoint_;
  const WeightSources& sources_;
  WorkerPool& pool_;
};

}  // namespace assay
