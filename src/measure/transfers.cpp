#include "measure/transfers.h"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <cstring>
#include <span>
#include <unordered_map>
#include <utility>

#include "checkpoint/curl_option.h"
#include "checkpoint/hub_settings.h"

namespace assay {
namespace {

using Clock = std::chrono::steady_clock;

/// Returns the new limit.
std::size_t raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

class Epoll {
 public:
  Epoll() {
    if (descriptor_ < 0) fail("cannot watch sockets: {}", std::strerror(errno));
  }
  Epoll(const Epoll&) = delete;
  ~Epoll() { close(descriptor_); }

  bool watch(int socket, bool reads, bool writes) const {
    epoll_event event{(reads ? EPOLLIN : 0U) | (writes ? EPOLLOUT : 0U), {.fd = socket}};
    return epoll_ctl(descriptor_, EPOLL_CTL_MOD, socket, &event) == 0 ||
           epoll_ctl(descriptor_, EPOLL_CTL_ADD, socket, &event) == 0;
  }

  void forget(int socket) const { epoll_ctl(descriptor_, EPOLL_CTL_DEL, socket, nullptr); }

  std::span<const epoll_event> wait(double seconds) {
    const int milliseconds = static_cast<int>(std::ceil(1000 * std::clamp(seconds, 0.0, 60.0)));
    const int count = epoll_wait(descriptor_, ready_.data(), ready_.size(), milliseconds);
    if (count < 0 && errno != EINTR) fail("cannot watch sockets: {}", std::strerror(errno));
    return std::span(ready_).first(std::max(count, 0));
  }

 private:
  int descriptor_ = epoll_create1(EPOLL_CLOEXEC);
  std::array<epoll_event, 64> ready_{};
};

void check(CURLMcode code) {
  if (code != CURLM_OK) fail("libcurl failed: {}", curl_multi_strerror(code));
}

}  // namespace

class Transfers::Transfer {
 public:
  Transfer(CURLM* multi, const Endpoint& endpoint, Request request)
      : multi_(multi), request_(std::move(request)) {
    if (!curl_) fail("libcurl cannot start");
    set_option(curl(), CURLOPT_URL, endpoint.url.c_str());
    set_option(curl(), CURLOPT_PROTOCOLS_STR, "http,https");
    // HTTP/2 would put all streams on one connection, which separate clients do not share.
    set_option(curl(), CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
    set_option(curl(), CURLOPT_TIMEOUT_MS, static_cast<long>(std::ceil(1000 * endpoint.timeout)));
    set_option(curl(), CURLOPT_NOSIGNAL, 1L);
    set_option(curl(), CURLOPT_WRITEFUNCTION, &Transfer::receive);
    set_option(curl(), CURLOPT_WRITEDATA, this);
    set_option(curl(), CURLOPT_SSL_VERIFYPEER, endpoint.insecure ? 0L : 1L);
    set_option(curl(), CURLOPT_SSL_VERIFYHOST, endpoint.insecure ? 0L : 2L);
    set_certificates(curl(), certificates_file(), certificates_folder());
    set_headers(endpoint);
    if (request_.body) {
      set_option(curl(), CURLOPT_POSTFIELDSIZE_LARGE, curl_off_t(request_.body->size()));
      set_option(curl(), CURLOPT_POSTFIELDS, request_.body->c_str());
    }
    check(curl_multi_add_handle(multi_, curl()));
  }
  ~Transfer() { curl_multi_remove_handle(multi_, curl()); }

  CURL* curl() const { return curl_.get(); }

  void end(CURLcode code) {
    if (code != CURLE_OK && fault_.empty()) fault_ = describe(code);
    request_.end(info(CURLINFO_RESPONSE_CODE), fault_);
  }

 private:
  void set_headers(const Endpoint& endpoint) {
    const auto add = [&](const std::string& header) {
      curl_slist* list = curl_slist_append(headers_.get(), header.c_str());
      if (list == nullptr) throw std::bad_alloc();
      if (!headers_) headers_.reset(list);
    };
    const auto add_unless_given = [&](std::string_view name, std::string_view value) {
      if (!endpoint.has_header(name)) add(fmt::format("{}: {}", name, value));
    };
    for (const std::string& header : endpoint.headers) add(header);
    add("Expect:");  // Or a long prompt would wait a round trip for leave to be sent.
    add_unless_given("User-Agent", "assay");
    if (request_.body) add_unless_given("Content-Type", "application/json");
    if (!request_.id.empty()) add_unless_given("X-Request-Id", request_.id);
    set_option(curl(), CURLOPT_HTTPHEADER, headers_.get());
  }

  // No exception may cross libcurl's C frames.
  static std::size_t receive(char* data, std::size_t /*one*/, std::size_t size, void* context) {
    Transfer& self = *static_cast<Transfer*>(context);
    try {
      self.request_.receive(self.info(CURLINFO_RESPONSE_CODE), {data, size});
      return size;
    } catch (const std::exception& error) {
      self.fault_ = error.what();
      return CURL_WRITEFUNC_ERROR;
    }
  }

  long info(CURLINFO what) const {
    long value = 0;
    curl_easy_getinfo(curl(), what, &value);
    return value;
  }

  // libcurl's detailed messages hold times and byte counts, so equal causes would not look equal.
  std::string describe(CURLcode code) const {
    switch (code) {
      case CURLE_OPERATION_TIMEDOUT:
        return "timed out";
      case CURLE_PARTIAL_FILE:
        return "the reply was cut short: the connection closed";
      case CURLE_COULDNT_CONNECT:
        return fmt::format("cannot connect: {}", std::strerror(info(CURLINFO_OS_ERRNO)));
      case CURLE_PEER_FAILED_VERIFICATION:
        return "cannot trust the server; name the right certificates in CURL_CA_BUNDLE";
      default:
        return curl_easy_strerror(code);
    }
  }

  CURLM* multi_;
  Request request_;
  std::string fault_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
};

/// libcurl says which sockets and what time it waits for, and is told when they are ready.
class Transfers::Loop {
 public:
  explicit Loop(const Endpoint& endpoint) : endpoint_(endpoint) {
    if (!multi_) fail("libcurl cannot start");
    check(curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, &Loop::watch));
    check(curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, &epoll_));
    check(curl_multi_setopt(multi_.get(), CURLMOPT_TIMERFUNCTION, &Loop::set_alarm));
    check(curl_multi_setopt(multi_.get(), CURLMOPT_TIMERDATA, &alarm_));
  }

  std::size_t open() const { return open_.size(); }

  void start(Request request) {
    constexpr std::size_t kOtherDescriptors = 32;
    if (open() + kOtherDescriptors >= descriptors_) {
      fail(
          "{} requests are open, and this process may have only {} files; raise `ulimit -Hn` or "
          "lower the concurrency",
          open(), descriptors_);
    }
    auto transfer = std::make_unique<Transfer>(multi_.get(), endpoint_, std::move(request));
    CURL* curl = transfer->curl();
    open_.emplace(curl, std::move(transfer));
  }

  void poll(double seconds) {
    const double until_alarm = std::chrono::duration<double>(alarm_ - Clock::now()).count();
    for (const epoll_event& event : epoll_.wait(std::min(seconds, until_alarm))) act(event.data.fd);
    if (Clock::now() >= alarm_) {
      alarm_ = kNever;
      act(CURL_SOCKET_TIMEOUT);
    }
  }

 private:
  static constexpr Clock::time_point kNever = Clock::time_point::max();

  static int watch(CURL* /*curl*/, curl_socket_t socket, int what, void* context, void* /*own*/) {
    const Epoll& epoll = *static_cast<Epoll*>(context);
    if (what != CURL_POLL_REMOVE) {
      return epoll.watch(socket, what & CURL_POLL_IN, what & CURL_POLL_OUT) ? 0 : -1;
    }
    epoll.forget(socket);
    return 0;
  }

  static int set_alarm(CURLM* /*multi*/, long milliseconds, void* alarm) {
    *static_cast<Clock::time_point*>(alarm) =
        milliseconds < 0 ? kNever : Clock::now() + std::chrono::milliseconds(milliseconds);
    return 0;
  }

  void act(curl_socket_t socket) {
    int unused = 0;
    check(curl_multi_socket_action(multi_.get(), socket, 0, &unused));
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &unused)) {
      open_.extract(message->easy_handle).mapped()->end(message->data.result);
    }
  }

  const Endpoint& endpoint_;
  std::size_t descriptors_ = raise_descriptor_limit();
  Epoll epoll_;
  Clock::time_point alarm_ = kNever;
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{curl_multi_init(), curl_multi_cleanup};
  std::unordered_map<CURL*, std::unique_ptr<Transfer>> open_;
};

Transfers::Transfers(const Endpoint& endpoint) : loop_(std::make_unique<Loop>(endpoint)) {}
Transfers::~Transfers() = default;

void Transfers::start(Request request) { loop_->start(std::move(request)); }
std::size_t Transfers::open() const { return loop_->open(); }
void Transfers::poll(double seconds) { loop_->poll(seconds); }

}  // namespace assay
