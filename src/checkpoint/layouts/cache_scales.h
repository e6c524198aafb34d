#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "checkpoint/ledger.h"
#include "quant/cache_format.h"

namespace assay {

/// The static scales of a checkpoint's key-value cache, which are not read until it is loaded.
class StoredCacheScales {
 public:
  StoredCacheScales() = default;

  /// Takes them from `ledger` for every attention module, or for none if none has any.
  StoredCacheScales(const std::vector<std::string>& modules, std::size_t heads, Ledger& ledger);

  /// Notes those that a model with an unquantized cache has no use for.
  static void pass_over(const std::vector<std::string>& modules, Ledger& ledger);

  bool empty() const { return layers_.empty(); }
  std::vector<CacheScales> read() const;

 private:
  struct Layer {
    const StoredTensor* keys;
    const StoredTensor* values;
  };
  std::vector<Layer> layers_;
  std::size_t heads_ = 0;
};

}  // namespace assay
