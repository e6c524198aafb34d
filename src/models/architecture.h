#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "base/field.h"
#include "models/model.h"

namespace assay {

class WeightLoader;

/// A tensor that a model needs.
struct WeightSpec {
  enum class Role {
    kVector,  ///< A norm's gain or a bias.
    kLayer,
    kVocabulary,  ///< The embedding table or the LM head.
  };

  /// A module that a checkpoint may store in place of several, with their rows one after another.
  struct Stack {
    std::string module;
    std::size_t rows = 0;
    std::size_t first_row = 0;  ///< Of this weight.
  };

  std::string name;  ///< In the checkpoint.
  Role role;
  std::vector<std::size_t> shape;
  std::string part;     ///< What the layers call it, such as "q_proj".
  std::string tied_to;  ///< The tensor that stands in if the checkpoint lacks this one.
  /// LightLLM's key for the matrix that this one is, or is part of, such as "kv_proj".
  std::string fused;
  std::optional<std::size_t> layer;
  std::optional<Stack> stack;
  bool has_bias = false;

  std::string module() const { return name.substr(0, name.rfind('.')); }
};

/// What config.json says about a model, validated.
class Architecture {
 public:
  virtual ~Architecture() = default;

  virtual std::vector<WeightSpec> weights() const = 0;
  virtual AttentionShape attention() const = 0;
  /// The checkpoint's name for each layer's attention module.
  virtual std::vector<std::string> attention_modules() const = 0;
  virtual int vocabulary() const = 0;
  virtual int context() const = 0;

  virtual std::unique_ptr<Model> load(const WeightLoader& loader, std::unique_ptr<Backend> backend,
                                      const CacheSpec& cache) const = 0;
};

/// Refuses a family that is not known, and any setting that the family's code does not implement.
std::unique_ptr<const Architecture> read_architecture(const Field& config);

}  // namespace assay
