#pragma once

#include <memory>
#include <string>
#include <utility>

#include "base/machine.h"
#include "cli/flags.h"
#include "engine/deployment.h"

namespace assay::cli {

/// How a command that runs a model learns which.
enum class ModelDir {
  kRequired,
  kOptional,    ///< The command can do without a model.
  kUndeclared,  ///< The command has flags of its own for that, and calls set_model_dir().
};

/// The flags that every command with a model shares.
class ModelFlags {
 public:
  explicit ModelFlags(Purpose purpose = Purpose::kRun) : purpose_(purpose) {}

  void declare(Flags& flags, ModelDir model_dir = ModelDir::kRequired);

  /// Leaves out --quant_type and --quant_cfg, and does not judge the model if a flag is refused.
  void declare_shared(Flags& flags, ModelDir model_dir = ModelDir::kRequired);

  void set_model_dir(std::string folder_or_name) { options_.model_dir = std::move(folder_or_name); }

  const ModelOptions& options() const { return options_; }
  int threads() const { return threads_; }

  /// For a command that will run the model. Logs the notes.
  Preflight preflight(ChatUse chat = ChatUse::kUnused) const;

  std::unique_ptr<Deployment> deploy(const Preflight& preflight, EngineOptions engine = {}) const;

 private:
  void declare_model_dir(Flags& flags, ModelDir model_dir);
  void declare_settings(Flags& flags);

  Purpose purpose_;
  ModelOptions options_;
  int threads_ = available_cores();
};

/// For the commands that generate to get an answer. Those that time the model never speculate.
class SpeculationFlag {
 public:
  void declare(Flags& flags) {
    flags.toggle("disable_speculation", disabled_,
                 "Compute one token of a request at a time; the output is the same");
  }

  bool enabled() const { return !disabled_; }

 private:
  bool disabled_ = false;
};

/// Such as "w8a8 + none": those of the layers first.
std::string methods_in(const Plan& plan);

}  // namespace assay::cli
