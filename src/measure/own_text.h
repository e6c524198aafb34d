#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "measure/passages.h"

// Text that a model writes itself, for when there is no dataset.

namespace assay {

inline constexpr int kOwnReplyTokens = 128;  ///< At most, in a generated passage.

struct BuiltInPrompt {
  std::string text;
  Request request;  ///< Greedy.
};

/// Varied in subject, language and form. They go through the chat template if there is one.
std::vector<BuiltInPrompt> built_in_prompts(const Preflight& model, int max_new_tokens);

/// Replies to those prompts, drawn with fixed seeds from the model's whole distribution: one each,
/// or as many as give `max_tokens`. Only the replies are scored.
std::vector<Passage> generate_passages(Engine& engine, const Preflight& model,
                                       std::optional<int> max_tokens);

}  // namespace assay
