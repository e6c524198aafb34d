#pragma once

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/error.h"

namespace assay::testing {

/// An HTTP server on a loopback port, which runs a script on a thread of its own for each request.
class ScriptedServer {
 public:
  struct Request {
    std::string head;
    std::string body;
  };

  struct Exchange : Request {
    int socket;

    void write(std::string_view bytes) const {
      send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    }

    /// The body goes on until the script ends.
    void reply(int status, std::string_view start = "", std::string_view headers = "") const {
      write(fmt::format("HTTP/1.1 {} X\r\nConnection: close\r\n{}\r\n{}", status, headers, start));
    }

    void await_hang_up() const {
      for (char byte = 0; read(socket, &byte, 1) == 1;) continue;
    }
  };

  explicit ScriptedServer(std::function<void(const Exchange&)> script)
      : script_(std::move(script)) {
    sockaddr_in loopback{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* name = reinterpret_cast<sockaddr*>(&loopback);
    socklen_t size = sizeof loopback;
    if (bind(listener_, name, size) != 0 || listen(listener_, SOMAXCONN) != 0 ||
        getsockname(listener_, name, &size) != 0) {
      fail("cannot listen on the loopback interface");
    }
    port_ = ntohs(loopback.sin_port);
    acceptor_ = std::thread([this] {
      std::vector<std::jthread> connections;
      for (int socket = 0; (socket = accept(listener_, nullptr, nullptr)) >= 0;) {
        connections.emplace_back([this, socket] { serve(socket); });
      }
    });
  }

  ~ScriptedServer() {
    stop();
    acceptor_.join();
    close(listener_);
  }

  /// Further connections are refused.
  void stop() const { shutdown(listener_, SHUT_RDWR); }

  int port() const { return port_; }
  std::string url() const { return fmt::format("http://127.0.0.1:{}", port_); }

  std::vector<Request> requests() const {
    const std::scoped_lock lock(mutex_);
    return requests_;
  }

 private:
  void serve(int socket) {
    const int on = 1;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    Exchange exchange{.socket = socket};
    std::string& head = exchange.head;
    for (char c = 0; !head.ends_with("\r\n\r\n") && read(socket, &c, 1) == 1;) head += c;
    constexpr std::string_view kLength = "Content-Length:";
    if (const std::size_t at = head.find(kLength); at != head.npos) {
      exchange.body.resize(std::stoul(head.substr(at + kLength.size())));
    }
    if (!exchange.body.empty())
      recv(socket, exchange.body.data(), exchange.body.size(), MSG_WAITALL);
    {
      const std::scoped_lock lock(mutex_);
      requests_.push_back({head, exchange.body});
    }
    script_(exchange);
    close(socket);
  }

  std::function<void(const Exchange&)> script_;
  int listener_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  int port_ = 0;
  mutable std::mutex mutex_;
  std::vector<Request> requests_;
  std::thread acceptor_;
};

// Pieces of OpenAI's streams. Arguments are JSON, or the inside of a JSON string.

inline std::string event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

inline std::string text_event(std::string_view text, std::string_view finish_reason = "null") {
  return event(
      fmt::format(R"({{"choices":[{{"text":"{}","finish_reason":{}}}]}})", text, finish_reason));
}

inline std::string delta_event(std::string_view delta) {
  return event(fmt::format(R"({{"choices":[{{"delta":{}}}],"usage":null}})", delta));
}

/// Usage, and the end of the stream.
inline std::string last_events(int completion_tokens) {
  return event(
             fmt::format(R"({{"choices":[],"usage":{{"prompt_tokens":7,"completion_tokens":{}}}}})",
                         completion_tokens)) +
         event("[DONE]");
}

}  // namespace assay::testing
