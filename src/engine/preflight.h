#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/generation_config.h"
#include "plan/draft.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace assay {

/// What a command wants with the model's chat template.
enum class ChatUse {
  kUnused,
  kOptional,   ///< Plain text does as well.
  kIfPresent,  ///< The user hears of it if there is none.
  kRequired,
};

/// All that can be learnt before a weight is read. Every command with a model starts here.
struct Inspection {
  /// Refuses nothing: every fault goes to `findings`.
  Inspection(const ModelOptions& options, Purpose purpose, ChatUse chat, Findings& findings);

  Draft draft;
  std::optional<Tokenizer> tokenizer;
  GenerationConfig generation;
  std::optional<ChatTemplate> chat_template;
};

/// A model that passed its inspection, ready to load.
struct Preflight {
  Plan plan;
  Tokenizer tokenizer;
  GenerationConfig generation;
  std::optional<ChatTemplate> chat_template;
  std::vector<std::string> notes;
  Recipe recipe;  ///< What the plan was made from.
};

/// Refuses with every reason why the model cannot run.
Preflight preflight(const ModelOptions& options, ChatUse chat = ChatUse::kUnused);

}  // namespace assay
