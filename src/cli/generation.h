#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/flags.h"
#include "engine/deployment.h"
#include "text/chat_template.h"

// What `generate` and `chat` share.

namespace assay::cli {

class GenerationFlags {
 public:
  void declare(Flags& flags);

  /// Greedy, as in transformers, unless a flag or the model's generation_config.json asks to
  /// sample.
  /// Refuses a request that cannot run.
  Request request(std::vector<Token> prompt, const Preflight& preflight) const;

 private:
  std::optional<int> max_new_tokens_;
  std::optional<float> temperature_;
  std::optional<int> top_k_;
  std::optional<float> top_p_;
  std::optional<float> min_p_;
  std::optional<float> repetition_penalty_;
  std::optional<float> presence_penalty_;
  std::optional<float> frequency_penalty_;
  std::optional<std::int64_t> seed_;
  std::vector<std::string> stop_;
  bool ignore_eos_ = false;
};

/// Messages, and the prompt that asks the model for the next.
class Conversation {
 public:
  /// `preflight` must have required a chat template.
  explicit Conversation(const Preflight& preflight);

  void add(std::string role, std::string content);
  std::vector<Token> prompt() const;

 private:
  struct Message {
    std::string role;
    std::string content;
  };

  Tokenizer tokenizer_;
  ChatTemplate template_;
  std::vector<Message> messages_;
};

enum class Echo : bool { kNo, kYes };

/// Runs a request, printing its text as it comes if asked to. Throws if it fails.
Update generate(Engine& engine, Request request, Echo echo);

}  // namespace assay::cli
