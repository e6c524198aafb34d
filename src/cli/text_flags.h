#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/flags.h"
#include "measure/passages.h"

namespace assay::cli {

/// The flags that choose the text on which a model is scored.
struct TextFlags {
  /// `dataset_default` and `max_tokens_default` end their flags' help.
  void declare(Flags& flags, const std::string& dataset_default,
               const std::string& max_tokens_default);

  Windows windows(const Preflight& model) const;

  /// Empty if there is no dataset.
  std::vector<Passage> read(const Preflight& model) const;

  std::optional<std::string> dataset;
  std::optional<int> max_tokens;
  std::optional<int> window;
  std::optional<int> skip_tokens;
};

}  // namespace assay::cli
