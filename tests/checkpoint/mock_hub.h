#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace assay::testing {

/// An HTTP server on a loopback port that takes one request per connection, one at a time.
class MockServer {
 public:
  struct Request {
    std::string method, path, authorization, range;
  };
  struct Reply {
    int status = 200;
    std::map<std::string, std::string> headers;  ///< Content-Length defaults to the body's.
    std::string body;
    std::size_t hang_up_after = std::string::npos;  ///< Bytes of the body.
    bool silent = false;                            ///< Sends nothing until the client leaves.
  };
  using Handler = std::function<Reply(const Request&)>;

  explicit MockServer(Handler handler);
  ~MockServer();

  std::string address() const;

  /// The requests since the last call.
  std::vector<Request> take_requests();

 private:
  void answer(int connection);

  Handler handler_;
  int listener_;
  int port_ = 0;
  std::mutex mutex_;
  std::vector<Request> requests_;
  std::thread thread_;
};

/// Serves the model "owner/model" as huggingface.co does: a small file through a redirect on the
/// same server, and a .safetensors file through a redirect to another.
class MockHub {
 public:
  using Request = MockServer::Request;
  using Reply = MockServer::Reply;

  /// What the hub calls the contents of `file`.
  std::string hash_of(const std::string& file) const;

  std::string commit = std::string(40, 'c');
  std::map<std::string, std::string> files;
  /// May change any reply of either server before it is sent.
  std::function<void(const Request&, Reply&)> tamper = [](const Request&, Reply&) {};

  MockServer storage{[this](const Request& request) { return answer(request); }};
  MockServer front{[this](const Request& request) { return answer(request); }};

 private:
  Reply answer(const Request& request) const;
  Reply resolve(const std::string& revision, const std::string& file) const;
  Reply contents(const std::string& file, const std::string& range) const;
};

}  // namespace assay::testing
