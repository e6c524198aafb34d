#include "mock_hub.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <filesystem>
#include <sstream>
#include <utility>

#include "base/error.h"
#include "base/hash.h"

namespace assay::testing {
namespace {

bool is_large(const std::string& file) { return file.ends_with(".safetensors"); }

MockServer::Request read_request(int connection) {
  std::string text;
  for (char c = 0; !text.ends_with("\r\n\r\n") && read(connection, &c, 1) == 1;) text += c;
  MockServer::Request request;
  std::istringstream lines(text);
  lines >> request.method >> request.path;
  for (std::string name, value; lines >> name && std::getline(lines, value, '\r');) {
    if (name == "Authorization:") request.authorization = value.substr(1);
    if (name == "Range:") request.range = value.substr(1);
  }
  return request;
}

}  // namespace

MockServer::MockServer(Handler handler)
    : handler_(std::move(handler)), listener_(socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in loopback{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* name = reinterpret_cast<sockaddr*>(&loopback);
  socklen_t size = sizeof loopback;
  if (listener_ < 0 || bind(listener_, name, size) != 0 || listen(listener_, 16) != 0 ||
      getsockname(listener_, name, &size) != 0) {
    fail("cannot listen on the loopback interface");
  }
  port_ = ntohs(loopback.sin_port);
  thread_ = std::thread([this] {
    for (int connection = 0; (connection = accept(listener_, nullptr, nullptr)) >= 0;) {
      answer(connection);
      close(connection);
    }
  });
}

MockServer::~MockServer() {
  shutdown(listener_, SHUT_RDWR);
  thread_.join();
  close(listener_);
}

std::string MockServer::address() const { return fmt::format("http://127.0.0.1:{}", port_); }

std::vector<MockServer::Request> MockServer::take_requests() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(requests_, {});
}

void MockServer::answer(int connection) {
  const Request request = read_request(connection);
  {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(request);
  }
  Reply reply = handler_(request);
  if (reply.silent) {
    read_request(connection);
    return;
  }
  reply.headers.emplace("Content-Length", std::to_string(reply.body.size()));
  std::string text = fmt::format("HTTP/1.1 {} Mock\r\nConnection: close\r\n", reply.status);
  for (const auto& [name, value] : reply.headers) text += fmt::format("{}: {}\r\n", name, value);
  text += "\r\n";
  if (request.method != "HEAD") text += reply.body.substr(0, reply.hang_up_after);
  send(connection, text.data(), text.size(), MSG_NOSIGNAL);
}

std::string MockHub::hash_of(const std::string& file) const {
  const std::string& bytes = files.at(file);
  Hasher hasher(is_large(file) ? Hasher::Algorithm::kSha256 : Hasher::Algorithm::kSha1);
  if (!is_large(file)) hasher.update(fmt::format("blob {}{}", bytes.size(), '\0'));
  hasher.update(bytes);
  return std::move(hasher).finish();
}

MockHub::Reply MockHub::answer(const Request& request) const {
  const std::filesystem::path path = request.path;
  Reply reply{401, {{"X-Error-Code", "RepoNotFound"}}, "Invalid username or password."};
  if (request.path.starts_with("/owner/model/resolve/")) {
    reply = resolve(path.parent_path().filename(), path.filename());
  } else if (request.path.starts_with("/contents/")) {
    reply = contents(path.filename(), request.range);
  }
  tamper(request, reply);
  return reply;
}

MockHub::Reply MockHub::resolve(const std::string& revision, const std::string& file) const {
  if (revision != "main" && revision != commit)
    return {404, {{"X-Error-Code", "RevisionNotFound"}}};
  if (!files.contains(file)) return {404, {{"X-Error-Code", "EntryNotFound"}}};
  Reply reply{307,
              {{"X-Repo-Commit", commit},
               {"X-Linked-ETag", '"' + hash_of(file) + '"'},
               {"Location", "/contents/" + file}},
              "Redirecting"};
  if (is_large(file)) {
    reply.status = 302;
    reply.headers["X-Linked-Size"] = std::to_string(files.at(file).size());
    reply.headers["Location"].insert(0, storage.address());
  }
  return reply;
}

MockHub::Reply MockHub::contents(const std::string& file, const std::string& range) const {
  const std::string& bytes = files.at(file);
  if (range.empty()) return {200, {{"ETag", "\"not-the-hash\""}}, bytes};
  const std::size_t first = std::stoul(range.substr(range.find('=') + 1));
  return {206,
          {{"Content-Range", fmt::format("bytes {}-{}/{}", first, bytes.size() - 1, bytes.size())}},
          bytes.substr(first)};
}

}  // namespace assay::testing
