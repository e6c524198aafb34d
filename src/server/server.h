#pragma once

#include <memory>
#include <optional>
#include <string>

#include "engine/engine.h"
#include "text/chat_template.h"

namespace assay {

class HttpServer;

struct ServedModel {
  std::string name;
  std::optional<ChatTemplate> chat_template;  ///< Without one, chat requests are refused.
};

/// Serves an engine over OpenAI's HTTP API.
class Server {
 public:
  /// Binds at once, so that a bad host or a port in use is refused before weights load. Port 0
  /// picks a free one.
  Server(const std::string& host, int port);
  ~Server();

  int port() const;

  /// Blocks until stop(), SIGINT or SIGTERM, which cancel the requests in progress. Call it once.
  void run(Engine& engine, ServedModel model);

  /// From any thread, also before run().
  void stop();

 private:
  std::unique_ptr<HttpServer> http_;
};

}  // namespace assay
