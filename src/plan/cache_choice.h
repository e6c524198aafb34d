#pragma once

#include <optional>
#include <string>

#include "plan/findings.h"
#include "plan/options.h"
#include "quant/cache_format.h"

namespace assay {

/// What `--llm_kv_type` and `--llm_kv_quant_group_size` ask for.
class CacheChoice {
 public:
  static constexpr int kDefaultGroup = 8;

  /// "None, int8kv, int4kv".
  static std::string type_names();

  CacheChoice(const ModelOptions& options, Findings& findings);

  /// The cache of a checkpoint that has scales for the `stored` one. Empty: not quantized.
  std::optional<CacheFormat> format(std::optional<CacheFormat> stored, Findings& findings) const;

 private:
  std::optional<std::string> type_;
  std::optional<CacheFormat> format_;
};

}  // namespace assay
