#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/generation_config.h"
#include "plan/draft.h"
#include "text/tokenizer.h"

namespace assay {

/// All that can be learnt before a weight is read. Every command with a model starts here.
struct Inspection {
  /// Refuses nothing: every fault goes to `findings`.
  Inspection(const ModelOptions& options, Purpose purpose, Findings& findings);

  Draft draft;
  std::optional<Tokenizer> tokenizer;
  GenerationConfig generation;
};

/// A model that passed its inspection, ready to load.
struct Preflight {
  Plan plan;
  Tokenizer tokenizer;
  GenerationConfig generation;
  std::vector<std::string> notes;
};

/// Refuses with every reason why the model cannot run.
Preflight preflight(const ModelOptions& options);

}  // namespace assay
