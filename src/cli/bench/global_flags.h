#pragma once

#include <optional>
#include <string>

#include "cli/flags.h"

namespace assay::cli {

/// The flags that trtllm-bench takes before a command's name, and --model_dir.
class GlobalFlags {
 public:
  void declare(Flags& flags);

  /// A folder or a hub name. Refuses if there is none, or two.
  const std::string& model_source() const;

  /// What a report calls the model.
  const std::string& model_name() const { return model_ ? *model_ : model_source(); }

 private:
  std::optional<std::string> model_;
  std::optional<std::string> model_dir_;
  std::optional<std::string> model_path_;
  bool no_telemetry_ = false;
};

/// Another program's flag, of which one value describes what assay does. Any other is refused.
void declare_fixed(Flags& flags, const std::string& name, const std::string& value,
                   const std::string& reason);

}  // namespace assay::cli
