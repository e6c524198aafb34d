#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "checkpoint/hub_settings.h"

namespace assay {

/// A failure that another try may not meet: a broken connection, a stall, a busy server.
class TransientError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct HubResponse {
  long status = 0;
  /// By lower-case name, gathered along all redirects. A later value replaces an earlier one.
  std::map<std::string, std::string> headers;

  /// Empty if absent.
  std::string header(const std::string& name) const;
};

/// Requests over one kept-alive connection. Redirects are followed, but the token goes only to the
/// first host, and HTTPS is never left for HTTP.
class HttpClient {
 public:
  using Sink = std::function<void(std::size_t offset, std::string_view bytes)>;

  explicit HttpClient(const HubSettings& settings);

  /// Goes no further than a redirect that carries `final_header`.
  HubResponse head(const std::string& url, const std::string& final_header);

  /// Asks for the bytes from `offset` on; a server may send them from 0 instead. Only the body of a
  /// successful response reaches `sink`.
  HubResponse get(const std::string& url, std::size_t offset, const Sink& sink);

 private:
  struct Exchange;

  HubResponse perform(const std::string& url, Exchange exchange);

  const HubSettings& settings_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace assay
