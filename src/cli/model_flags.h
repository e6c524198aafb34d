#pragma once

#include <memory>

#include "base/machine.h"
#include "cli/flags.h"
#include "engine/deployment.h"

namespace assay::cli {

/// The flags that every command with a model shares.
class ModelFlags {
 public:
  explicit ModelFlags(Purpose purpose = Purpose::kRun) : purpose_(purpose) {}

  void declare(Flags& flags);

  const ModelOptions& options() const { return options_; }
  int threads() const { return threads_; }

  /// For a command that will run the model. Logs the notes.
  Preflight preflight(ChatUse chat = ChatUse::kUnused) const;

  std::unique_ptr<Deployment> deploy(const Preflight& preflight, EngineOptions engine = {}) const;

 private:
  Purpose purpose_;
  ModelOptions options_;
  int threads_ = available_cores();
};

}  // namespace assay::cli
