#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "measure/endpoint.h"

namespace assay {

/// HTTP/1.1 requests to one endpoint, many at once on the calling thread. Connections are reused,
/// and redirects are not followed. A wake-up costs the same however many requests are open.
class Transfers {
 public:
  struct Request {
    const std::string* body = nullptr;  ///< JSON that outlives the transfer; without it, a GET.
    std::string id;                     ///< For X-Request-Id, unless it is empty.
    /// May throw to break the transfer off; the message becomes its fault.
    std::function<void(long status, std::string_view bytes)> receive;
    /// `status` is 0 if no reply began, and `fault` is empty if a whole one came.
    std::function<void(long status, std::string_view fault)> end;
  };

  /// Raises the process's soft limit on file descriptors to the hard one.
  explicit Transfers(const Endpoint& endpoint);
  ~Transfers();

  /// Throws if no descriptor is left, since that failure would not be the server's.
  void start(Request request);

  std::size_t open() const;

  /// Waits until something happens, for at most about `seconds`, and runs the callbacks.
  void poll(double seconds);

 private:
  class Transfer;
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace assay
