#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/engine.h"
#include "server/fields.h"
#include "server/server.h"

namespace assay {

enum class Route : bool { kCompletions, kChat };

/// A request for a model that is not the served one: HTTP 404.
class UnknownModel : public FieldError {
 public:
  UnknownModel(std::string_view asked, std::string_view served);
};

struct Prompt {
  std::vector<Token> tokens;
  std::optional<std::string> text;  ///< As it was given, if it is to be echoed.
  std::uint64_t seed = 0;
};

/// A request to either route, each of whose choices the engine has found valid.
struct OpenAiRequest {
  Route route = Route::kCompletions;
  std::vector<Prompt> prompts;
  Request settings;  ///< What the choices share: everything but prompt and seed.
  int n = 1;
  bool stream = false;
  bool include_usage = false;
  bool echo = false;
  bool return_token_ids = false;

  /// Choices are numbered prompt by prompt, n for each.
  int choices() const { return static_cast<int>(prompts.size()) * n; }
  const Prompt& prompt_of(int choice) const { return prompts[choice / n]; }
  Request engine_request(int choice) const;
};

/// Parses, renders, tokenizes and validates. Whatever is wrong with `body` is an InputError.
OpenAiRequest parse_openai_request(Route route, std::string_view body, const Engine& engine,
                                   const ServedModel& model);

}  // namespace assay
