#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace assay::testing {

struct Reply {
  int status = 0;
  std::map<std::string, std::string> headers;
  std::string body;
};

/// One blocking connection over loopback. It sends raw bytes, and Beast judges the responses.
class HttpClient {
 public:
  explicit HttpClient(int port);
  ~HttpClient();

  void send(std::string_view bytes);
  void send_post(std::string_view path, std::string_view body);

  Reply read();
  Reply read_head();  ///< Leaves the body, if there is one, unread.
  std::string read_until_closed();

  Reply get(std::string_view path);
  Reply post(std::string_view path, std::string_view body);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace assay::testing
