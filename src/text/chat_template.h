#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/json.h"

namespace assay {

/// A model's own Jinja chat template, rendered as transformers renders it. Immutable, cheap to copy
/// and safe to share between threads.
class ChatTemplate {
 public:
  /// From chat_template.jinja or tokenizer_config.json; empty if the model has none. A feature that
  /// is not supported is refused by name.
  static std::optional<ChatTemplate> load(const std::filesystem::path& folder);

  /// `variables` is an object of further template variables, such as `enable_thinking`. A template
  /// that raises an exception refuses the messages.
  std::string render(const Json& messages, bool add_generation_prompt, const Json& variables) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace assay
