#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace assay {

struct HttpRequest {
  std::string method;  ///< HEAD arrives as GET.
  std::string path;    ///< Percent-decoded, without the query.
  std::string body;
};

/// A response, or one piece of it. Only the body of a piece after the first is used.
struct HttpResponse {
  int status = 200;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string body;
  bool continues = false;
};

/// Says, from any thread and without blocking, that a PendingResponse has its next piece. It is
/// called at most once for each piece, and never after the response has been destroyed.
using Wake = std::function<void()>;

/// A response that is still being made. It is destroyed early if the client leaves.
class PendingResponse {
 public:
  virtual ~PendingResponse() = default;

  /// Called after a Wake, once the client has taken the previous piece.
  virtual HttpResponse next() = 0;

  /// Whether next() has so much to do that it should run off the I/O thread.
  virtual bool next_is_costly() const = 0;
};

using HttpAnswer = std::variant<HttpResponse, std::unique_ptr<PendingResponse>>;

/// A protocol over HTTP. Called from several threads at once.
class HttpService {
 public:
  virtual ~HttpService() = default;

  /// May take its time over a request that has a body; any other runs on the I/O thread.
  virtual HttpAnswer answer(const HttpRequest& request, Wake wake) = 0;

  /// The response to a request that is malformed or past a limit.
  virtual HttpResponse error(int status, std::string_view message) const = 0;
};

struct HttpLimits {
  std::size_t header_bytes = 32 << 10;
  std::size_t body_bytes = 16 << 20;
  /// How long a client may take to send a header, to send a body, or to read any of a response.
  /// Longer than the 60 s for which common proxies reuse a connection.
  std::chrono::milliseconds patience = std::chrono::seconds(75);
};

/// HTTP/1.0 and 1.1 on one I/O thread.
class HttpServer {
 public:
  /// Binds and listens. Clients wait in the backlog until run().
  HttpServer(const std::string& host, int port, HttpLimits limits = {});
  ~HttpServer();

  int port() const;

  /// Makes the calling thread the I/O thread until stop(), SIGINT or SIGTERM. Every PendingResponse
  /// is gone when it returns.
  void run(HttpService& service);

  /// From any thread.
  void stop();

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace assay
