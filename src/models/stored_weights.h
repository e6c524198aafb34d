#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "checkpoint/layouts/cache_scales.h"
#include "checkpoint/layouts/quantization.h"
#include "checkpoint/layouts/stored_matrix.h"
#include "models/architecture.h"

namespace assay {

/// Has either floats or a quantized matrix, if there is a checkpoint.
struct StoredWeight {
  Format format;                      ///< For quantized weights, see with_data_type().
  std::optional<FloatMatrix> floats;  ///< A vector is one column.
  std::optional<StoredMatrix> quantized;
};

/// What a model's folder holds for each weight that its architecture declares, from its
/// configuration and headers alone.
class StoredWeights {
 public:
  /// Refuses, listing the faults, unless every weight is stored as the configuration says and every
  /// stored tensor has a place. Without a checkpoint, this is what the configuration promises.
  StoredWeights(const std::filesystem::path& folder, const Field& config,
                const Architecture& architecture, std::unique_ptr<const Checkpoint> checkpoint);

  /// Tied weights that are stored once give the same object.
  const StoredWeight& at(std::string_view name) const { return *weights_.find(name)->second; }

  /// Such as "awq" or "compressed-tensors". Empty if the checkpoint is not quantized.
  const std::string& quant_method() const { return quant_method_; }

  /// The floating-point type that the model is stored in.
  Element data_type() const { return data_type_; }

  /// The quantized cache that the checkpoint has static scales for.
  std::optional<CacheFormat> cache_format() const { return cache_format_; }

  /// Reads them, for each layer. Damaged ones are refused.
  std::vector<CacheScales> cache_scales() const { return cache_scales_.read(); }

  /// What the user should know, such as stored tensors that are not used.
  const std::vector<std::string>& notes() const { return notes_; }

  /// Takes what has been read out of resident memory.
  void release() const { checkpoint_->release(); }

 private:
  void promise(const Field& config, const Architecture& architecture,
               const Quantization& quantization);
  void match(const std::filesystem::path& folder, const Architecture& architecture,
             const Quantization& quantization);
  void match_cache(const Architecture& architecture, Presence presence, Ledger& ledger);

  std::unique_ptr<const Checkpoint> checkpoint_;
  std::map<std::string, std::shared_ptr<const StoredWeight>, std::less<>> weights_;
  std::string quant_method_;
  Element data_type_ = Element::kBFloat16;
  std::optional<CacheFormat> cache_format_;
  StoredCacheScales cache_scales_;
  std::vector<std::string> notes_;
};

}  // namespace assay
