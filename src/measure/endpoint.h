#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace assay {

/// Where requests go. The URL and the headers may hold secrets, so neither is shown as it is.
struct Endpoint {
  enum class Api {
    kCompletions,  ///< OpenAI's /v1/completions, streamed.
    kChat,         ///< OpenAI's /v1/chat/completions, streamed.
    kGenerate,     ///< LightLLM's /generate, in one piece.
  };

  std::string url;
  Api api = Api::kCompletions;
  std::vector<std::string> headers;  ///< Each "Name: value".
  double timeout = 6 * 3600;         ///< Seconds for a whole request.
  bool insecure = false;             ///< Takes any certificate.
  /// Otherwise a reply may have no token, provided that the server says that the model stopped.
  bool requires_tokens = false;

  bool has_header(std::string_view name) const;

  /// Refuses what HTTP does not allow, without showing it.
  void add_header(std::string_view name, std::string_view value);

  /// Adds OPENAI_API_KEY, if it is set and neither a header nor the URL gives credentials.
  void add_api_key();

  /// Without its credentials and query.
  std::string shown_url() const;

  /// The server's words, fit for one line of a message and without any secret that they repeat.
  std::string quote(std::string words) const;
};

/// Refuses, without showing it, a URL that is malformed or neither HTTP nor HTTPS.
void require_http_url(const std::string& url);

}  // namespace assay
