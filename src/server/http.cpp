#include "server/http.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <charconv>
#include <csignal>
#include <optional>
#include <unordered_set>

#include "base/error.h"

namespace assay {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;
using boost::system::error_code;
using boost::system::system_error;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kReadBytes = 16 << 10;
constexpr int kWorkers = 4;  // They mostly sleep; a few keep small requests from queueing.
constexpr auto kAcceptRetry = std::chrono::milliseconds(50);

std::string path_of(std::string_view target) {
  target = target.substr(0, target.find('?'));
  std::string path;
  for (std::size_t i = 0; i < target.size(); ++i) {
    const char* digits = target.data() + i + 1;
    unsigned char byte = 0;
    const bool is_escape = target[i] == '%' && i + 2 < target.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    path += is_escape ? static_cast<char>(byte) : target[i];
    if (is_escape) i += 2;
  }
  return path;
}

/// Turns the pieces of one response into bytes, in a way that the client understands.
class Framing {
 public:
  Framing() = default;
  explicit Framing(const http::request<http::string_body>& request)
      : can_chunk_(request.version() >= 11),
        keep_alive_(request.keep_alive()),
        omit_body_(request.method() == http::verb::head) {}

  bool keep_alive() const { return keep_alive_; }

  std::string encode(const HttpResponse& piece) {
    std::string bytes = std::exchange(started_, true) ? std::string() : head(piece);
    if (omit_body_) return bytes;
    if (!chunked_) return bytes + piece.body;
    if (!piece.body.empty()) bytes += fmt::format("{:x}\r\n{}\r\n", piece.body.size(), piece.body);
    if (!piece.continues) bytes += "0\r\n\r\n";
    return bytes;
  }

 private:
  std::string head(const HttpResponse& first) {
    const std::string_view reason = http::obsolete_reason(http::int_to_status(first.status));
    std::string text = fmt::format("HTTP/1.1 {} {}\r\n", first.status, reason);
    for (const auto& [name, value] : first.headers) text += fmt::format("{}: {}\r\n", name, value);
    if (!first.continues) {
      text += fmt::format("Content-Length: {}\r\n", first.body.size());
    } else if (can_chunk_) {
      text += "Transfer-Encoding: chunked\r\n";
      chunked_ = true;
    } else {
      keep_alive_ = false;  // HTTP/1.0 ends a stream by closing.
    }
    return text + fmt::format("Connection: {}\r\n\r\n", keep_alive_ ? "keep-alive" : "close");
  }

  bool can_chunk_ = false;
  bool keep_alive_ = false;
  bool omit_body_ = false;
  bool started_ = false;
  bool chunked_ = false;
};

/// One client, whose requests are answered in order. Lives on the I/O thread.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, HttpService& service, asio::thread_pool& workers,
             const HttpLimits& limits)
      : socket_(std::move(socket)), service_(service), workers_(workers), limits_(limits) {}

  /// Ends with a system_error, at the latest when the client closes.
  awaitable<void> serve() {
    socket_.set_option(tcp::no_delay(true));
    socket_.non_blocking(true);
    buffer_.reserve(kReadBytes);  // Beast reads no more at a time than is reserved.
    watch_deadline();
    do {
      co_await exchange();
    } while (framing_.keep_alive());

    // Closing with input unread would reset the connection, and could lose the last response.
    socket_.shutdown(tcp::socket::shutdown_send);
    renew_deadline();
    for (;;) co_await socket_.async_read_some(buffer_.prepare(kReadBytes), use_awaitable);
  }

  void close() {
    error_code ignored;
    std::ignore = socket_.close(ignored);
    watchdog_.cancel();
    doorbell_.cancel();
  }

 private:
  awaitable<void> exchange() {
    framing_ = {};
    HttpRequest request;
    std::optional<HttpResponse> refusal;
    try {
      request = co_await receive();
    } catch (const system_error& error) {
      refusal = refusal_for(error.code());
    }
    if (refusal) co_return co_await send(framing_.encode(*refusal));

    woken_ = false;
    HttpAnswer answer;
    const std::function<void()> ask = [&] { answer = service_.answer(request, make_wake()); };
    if (request.body.empty()) {
      ask();
    } else {
      co_await on_worker(ask);
      std::string().swap(request.body);
    }
    if (const auto* whole = std::get_if<HttpResponse>(&answer)) {
      co_await send(framing_.encode(*whole));
    } else {
      co_await relay(*std::get<std::unique_ptr<PendingResponse>>(answer));
    }
  }

  awaitable<HttpRequest> receive() {
    http::request_parser<http::string_body> parser;
    parser.header_limit(limits_.header_bytes);
    parser.body_limit(limits_.body_bytes);
    renew_deadline();
    co_await http::async_read_header(socket_, buffer_, parser, use_awaitable);
    auto& message = parser.get();
    if (message.version() >= 11 &&
        boost::beast::iequals(message[http::field::expect], "100-continue")) {
      co_await send("HTTP/1.1 100 Continue\r\n\r\n");
    }
    renew_deadline();
    co_await http::async_read(socket_, buffer_, parser, use_awaitable);
    deadline_ = Clock::time_point::max();

    framing_ = Framing(message);
    HttpRequest request;
    request.method = message.method() == http::verb::head ? "GET" : message.method_string();
    request.path = path_of(message.target());
    request.body = std::move(message.body());
    co_return request;
  }

  /// Rethrows if nobody is left to tell.
  HttpResponse refusal_for(const error_code& error) const {
    if (error == http::error::body_limit) {
      return service_.error(
          413, fmt::format("the request body is over {} bytes; split it into smaller requests",
                           limits_.body_bytes));
    }
    if (error == http::error::header_limit) {
      return service_.error(
          431, fmt::format("the request headers are over {} bytes", limits_.header_bytes));
    }
    const error_code closed = http::error::end_of_stream;
    if (error == closed || error.category() != closed.category()) throw system_error(error);
    return service_.error(400, "not a valid HTTP request: " + error.message());
  }

  awaitable<void> relay(PendingResponse& response) {
    relaying_ = true;
    watch_hangup();
    HttpResponse piece;
    const std::function<void()> take = [&] { piece = response.next(); };
    do {
      if (!woken_ && socket_.is_open()) {
        error_code rung;
        co_await doorbell_.async_wait(asio::redirect_error(use_awaitable, rung));
      }
      if (!socket_.is_open()) throw system_error(asio::error::connection_aborted);
      woken_ = false;
      if (response.next_is_costly()) {
        co_await on_worker(take);
      } else {
        take();
      }
      co_await send(framing_.encode(piece));
    } while (piece.continues);
    relaying_ = false;
    socket_.cancel();
  }

  awaitable<void> send(std::string bytes) {
    for (asio::const_buffer rest = asio::buffer(bytes); rest.size() > 0;) {
      renew_deadline();
      rest += co_await socket_.async_write_some(rest, use_awaitable);
    }
    deadline_ = Clock::time_point::max();
  }

  awaitable<void> on_worker(const std::function<void()>& work) {
    const auto task = [&work]() -> awaitable<void> { co_return work(); };
    co_await asio::co_spawn(workers_.get_executor(), task, use_awaitable);
  }

  Wake make_wake() {
    return [executor = executor_, weak = weak_from_this()] {
      asio::post(executor, [weak] {
        if (const auto self = weak.lock()) {
          self->woken_ = true;
          self->doorbell_.cancel();
        }
      });
    };
  }

  /// Only a read shows that a client has left while there is nothing to send it.
  void watch_hangup() {
    socket_.async_wait(tcp::socket::wait_read, [self = shared_from_this()](error_code error) {
      if (error || !self->relaying_) return;
      auto& pipelined = self->buffer_;
      pipelined.commit(self->socket_.read_some(pipelined.prepare(kReadBytes), error));
      if (error && error != asio::error::would_block) {
        self->close();
      } else if (pipelined.size() < self->limits_.body_bytes) {
        self->watch_hangup();
      }
    });
  }

  /// Moving the deadline does not touch the timer, which would cost a system call per token.
  void renew_deadline() { deadline_ = Clock::now() + limits_.patience; }

  void watch_deadline() {
    if (!socket_.is_open() || Clock::now() >= deadline_) return close();
    watchdog_.expires_at(std::min(deadline_, Clock::now() + limits_.patience));
    watchdog_.async_wait([self = shared_from_this()](error_code) { self->watch_deadline(); });
  }

  tcp::socket socket_;
  HttpService& service_;
  asio::thread_pool& workers_;
  const HttpLimits& limits_;
  const asio::any_io_executor executor_ = socket_.get_executor();
  boost::beast::flat_buffer buffer_;
  Framing framing_;
  Clock::time_point deadline_ = Clock::time_point::max();
  asio::steady_timer watchdog_{executor_};
  asio::steady_timer doorbell_{executor_, Clock::time_point::max()};  // Rung by cancelling.
  bool woken_ = false;
  bool relaying_ = false;
};

tcp::endpoint resolve(asio::io_context& io, const std::string& host, int port) {
  if (port < 0 || port > 65535) {
    refuse("--port {}: give a port from 1 to 65535, or 0 for any free one", port);
  }
  // The resolver would take an empty name for every interface.
  if (host.empty()) refuse("--host is empty; give an address such as 127.0.0.1");
  error_code error;
  const auto found = tcp::resolver(io).resolve(host, std::to_string(port), error);
  if (error) refuse("--host {}: {}; give an address such as 127.0.0.1", host, error.message());
  // A name such as localhost may list an IPv6 address that the machine has switched off.
  const auto ipv4 = std::find_if(found.begin(), found.end(), [](const auto& entry) {
    return entry.endpoint().address().is_v4();
  });
  return (ipv4 == found.end() ? found.begin() : ipv4)->endpoint();
}

}  // namespace

class HttpServer::Listener {
 public:
  Listener(const std::string& host, int port, HttpLimits limits) : limits_(limits) {
    const tcp::endpoint wanted = resolve(io_, host, port);
    try {
      acceptor_ = tcp::acceptor(io_, wanted);
    } catch (const system_error& error) {
      const bool port_at_fault =
          error.code() == asio::error::address_in_use || error.code() == asio::error::access_denied;
      refuse("cannot listen on {} port {}: {}; {}", host, port, error.code().message(),
             port_at_fault ? "choose another with --port (0 picks a free one)"
                           : "give --host an address of this machine, such as 127.0.0.1");
    }
    endpoint_ = acceptor_.local_endpoint();
  }

  int port() const { return endpoint_.port(); }

  void run(HttpService& service) {
    signals_.add(SIGINT);
    signals_.add(SIGTERM);
    signals_.async_wait([this](error_code, int) { shut_down(); });
    asio::co_spawn(io_, accept(service), asio::detached);
    const asio::ip::address address = endpoint_.address();
    spdlog::info("listening on http://{}:{}",
                 address.is_v6() ? "[" + address.to_string() + "]" : address.to_string(), port());
    io_.run();
    workers_.join();
  }

  void stop() {
    asio::post(io_, [this] { shut_down(); });
  }

 private:
  awaitable<void> accept(HttpService& service) {
    asio::steady_timer pause(io_);
    for (error_code previous, error; acceptor_.is_open(); previous = error) {
      tcp::socket socket(io_);
      co_await acceptor_.async_accept(socket, asio::redirect_error(use_awaitable, error));
      if (!acceptor_.is_open()) break;
      if (!error) {
        start(std::make_shared<Connection>(std::move(socket), service, workers_, limits_));
        continue;
      }
      // Most likely out of descriptors, which passes when other clients leave.
      if (error != previous) spdlog::warn("new connections must wait: {}", error.message());
      pause.expires_after(kAcceptRetry);
      co_await pause.async_wait(use_awaitable);
    }
  }

  void start(const std::shared_ptr<Connection>& connection) {
    connections_.insert(connection.get());
    // Whatever ended a connection ends only that one.
    asio::co_spawn(io_, connection->serve(), [this, connection](const std::exception_ptr&) {
      connection->close();
      connections_.erase(connection.get());
    });
  }

  /// Leaves the context nothing to wait for, so that run() returns.
  void shut_down() {
    signals_.clear();
    signals_.cancel();
    acceptor_.close();
    for (Connection* connection : connections_) connection->close();
  }

  const HttpLimits limits_;
  asio::io_context io_{1};
  asio::thread_pool workers_{kWorkers};
  tcp::acceptor acceptor_{io_};
  tcp::endpoint endpoint_;
  asio::signal_set signals_{io_};
  std::unordered_set<Connection*> connections_;
};

HttpServer::HttpServer(const std::string& host, int port, HttpLimits limits)
    : listener_(std::make_unique<Listener>(host, port, limits)) {}

HttpServer::~HttpServer() = default;

int HttpServer::port() const { return listener_->port(); }

void HttpServer::run(HttpService& service) { listener_->run(service); }

void HttpServer::stop() { listener_->stop(); }

}  // namespace assay
