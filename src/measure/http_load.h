#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/progress.h"
#include "measure/trace.h"

namespace assay {

/// Where requests go.
struct Endpoint {
  enum class Api {
    kCompletions,  ///< OpenAI's /v1/completions, streamed.
    kChat,         ///< OpenAI's /v1/chat/completions, streamed.
    kGenerate,     ///< LightLLM's /generate, in one piece.
  };

  std::string url;
  Api api = Api::kCompletions;
  std::vector<std::string> headers;  ///< Each "Name: value".
};

struct HttpRequest {
  std::string body;
  double due = 0;        ///< Seconds from the start of the run; it never falls along a list.
  int input_tokens = 0;  ///< Stands if the server reports none.
};

struct HttpLoad {
  std::vector<Trace> traces;  ///< In the order of the requests.
  /// The indices of replies that gave no token count. Theirs is the number of their chunks.
  std::vector<std::size_t> uncounted;
};

/// Posts each request when it is due and fewer than `concurrency` are open, all from the calling
/// thread, and advances `progress` as each ends. A request's failure is in its trace.
HttpLoad run_load(const Endpoint& endpoint, std::span<const HttpRequest> requests, int concurrency,
                  Progress& progress);

/// The first model that `base_url`/v1/models lists.
std::string first_served_model(const std::string& base_url, std::span<const std::string> headers);

}  // namespace assay
