#include "server/http_client.h"

#include <fmt/format.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>

namespace assay::testing {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Parser = http::response_parser<http::string_body>;

Reply reply_of(Parser& parser) {
  Reply reply{static_cast<int>(parser.get().result_int()), {}, std::move(parser.get().body())};
  for (const auto& field : parser.get()) reply.headers[field.name_string()] = field.value();
  return reply;
}

}  // namespace

struct HttpClient::Parts {
  asio::io_context io;
  asio::ip::tcp::socket socket{io};
  boost::beast::flat_buffer buffer;
};

HttpClient::HttpClient(int port) : parts_(std::make_unique<Parts>()) {
  parts_->buffer.reserve(1 << 16);
  parts_->socket.connect(
      {asio::ip::address_v4::loopback(), static_cast<asio::ip::port_type>(port)});
}

HttpClient::~HttpClient() = default;

void HttpClient::send(std::string_view bytes) { asio::write(parts_->socket, asio::buffer(bytes)); }

void HttpClient::send_post(std::string_view path, std::string_view body) {
  send(fmt::format("POST {} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{}", path, body.size(), body));
}

Reply HttpClient::read() {
  Parser parser;
  parser.body_limit(1 << 30);
  http::read(parts_->socket, parts_->buffer, parser);
  return reply_of(parser);
}

Reply HttpClient::read_head() {
  Parser parser;
  parser.body_limit(1 << 30);
  http::read_header(parts_->socket, parts_->buffer, parser);
  return reply_of(parser);
}

std::string HttpClient::read_until_closed() {
  std::string bytes = boost::beast::buffers_to_string(parts_->buffer.data());
  boost::system::error_code closed;
  asio::read(parts_->socket, asio::dynamic_buffer(bytes), closed);
  return bytes;
}

Reply HttpClient::get(std::string_view path) {
  send(fmt::format("GET {} HTTP/1.1\r\n\r\n", path));
  return read();
}

Reply HttpClient::post(std::string_view path, std::string_view body) {
  send_post(path, body);
  return read();
}

}  // namespace assay::testing
