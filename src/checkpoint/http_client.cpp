#include "checkpoint/http_client.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <exception>
#include <utility>

#include "base/error.h"
#include "checkpoint/curl_option.h"

namespace assay {
namespace {

constexpr long kConnectSeconds = 10;
constexpr long kMaxRedirects = 10;

[[noreturn]] void throw_transport_error(CURLcode code, const char* detail) {
  const std::string reason = *detail != '\0' ? detail : curl_easy_strerror(code);
  switch (code) {
    case CURLE_COULDNT_CONNECT:
    case CURLE_GOT_NOTHING:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_SSL_CONNECT_ERROR:
      throw TransientError(reason);
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      fail("cannot trust the hub: {}; name the right certificates in CURL_CA_BUNDLE", reason);
    default:
      fail("cannot reach the hub: {}; check the network and HF_ENDPOINT", reason);
  }
}

}  // namespace

std::string HubResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

/// The state of one request, which libcurl's callbacks share.
struct HttpClient::Exchange {
  std::string final_header;
  std::size_t offset = 0;
  const Sink* sink = nullptr;  ///< None for HEAD.

  CURL* curl = nullptr;
  HubResponse response;
  std::size_t received = 0;
  bool stopped = false;
  std::exception_ptr error;

  /// Adapts a member function to libcurl, whose C frames no exception may cross.
  template <void (Exchange::*receive)(std::string_view)>
  static std::size_t callback(char* data, std::size_t /*one*/, std::size_t size, void* context) {
    Exchange& exchange = *static_cast<Exchange*>(context);
    try {
      (exchange.*receive)({data, size});
    } catch (...) {
      exchange.error = std::current_exception();
    }
    return exchange.stopped || exchange.error ? CURL_WRITEFUNC_ERROR : size;
  }

  void receive_header(std::string_view line) {
    if (line != "\r\n" && line != "\n") return;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
    response.headers.erase("content-length");  // That of a redirect's own body.
    for (curl_header* it = nullptr; (it = curl_easy_nextheader(curl, CURLH_HEADER, -1, it));) {
      std::string name = it->name;
      for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
      response.headers[name] = it->value;
    }
    stopped = response.status / 100 == 3 && response.headers.contains(final_header);
  }

  void receive_body(std::string_view bytes) {
    stopped = response.status != 200 && response.status != 206;
    if (stopped) return;
    (*sink)((response.status == 206 ? offset : 0) + received, bytes);
    received += bytes.size();
  }
};

HttpClient::HttpClient(const HubSettings& settings)
    : settings_(settings), curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!curl_) fail("libcurl cannot start");
}

HubResponse HttpClient::head(const std::string& url, const std::string& final_header) {
  return perform(url, {.final_header = final_header});
}

HubResponse HttpClient::get(const std::string& url, std::size_t offset, const Sink& sink) {
  return perform(url, {.offset = offset, .sink = &sink});
}

HubResponse HttpClient::perform(const std::string& url, Exchange exchange) {
  CURL* curl = exchange.curl = curl_.get();
  std::array<char, CURL_ERROR_SIZE> detail{};
  // Forgets the options that point into this frame, and keeps the connection.
  const std::unique_ptr<void, void (*)(void*)> reset(curl, curl_easy_reset);

  set_option(curl, CURLOPT_URL, url.c_str());
  set_option(curl, CURLOPT_USERAGENT, "assay");
  set_option(curl, CURLOPT_ACCEPT_ENCODING,
             "identity");  // Sizes and ranges must count stored bytes.
  set_option(curl, CURLOPT_NOBODY, exchange.sink == nullptr ? 1L : 0L);
  if (exchange.offset > 0)
    set_option(curl, CURLOPT_RANGE, fmt::format("{}-", exchange.offset).c_str());
  if (!settings_.token.empty()) {
    set_option(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set_option(curl, CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }
  set_certificates(curl, settings_.ca_file, settings_.ca_folder);

  set_option(curl, CURLOPT_FOLLOWLOCATION, 1L);
  set_option(curl, CURLOPT_MAXREDIRS, kMaxRedirects);
  set_option(curl, CURLOPT_PROTOCOLS_STR, url.starts_with("https:") ? "https" : "http,https");
  set_option(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  set_option(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  set_option(curl, CURLOPT_LOW_SPEED_TIME, static_cast<long>(settings_.stall_timeout.count()));

  set_option(curl, CURLOPT_ERRORBUFFER, detail.data());
  set_option(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set_option(curl, CURLOPT_HEADERFUNCTION, &Exchange::callback<&Exchange::receive_header>);
  set_option(curl, CURLOPT_HEADERDATA, &exchange);
  set_option(curl, CURLOPT_WRITEFUNCTION, &Exchange::callback<&Exchange::receive_body>);
  set_option(curl, CURLOPT_WRITEDATA, &exchange);

  const CURLcode code = curl_easy_perform(curl);
  if (exchange.error) std::rethrow_exception(exchange.error);
  if (code != CURLE_OK && !exchange.stopped) throw_transport_error(code, detail.data());
  const long status = exchange.response.status;
  if (status == 408 || status == 429 || status >= 500) {
    throw TransientError(fmt::format("the hub answered HTTP {}", status));
  }
  return std::move(exchange.response);
}

}  // namespace assay
