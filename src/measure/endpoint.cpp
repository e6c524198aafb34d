#include "measure/endpoint.h"

#include <curl/curl.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/spelling.h"

namespace assay {
namespace {

class Url {
 public:
  explicit Url(const std::string& text) {
    curl_url_set(url_.get(), CURLUPART_URL, text.c_str(), 0);
  }

  /// Empty if there is no such part, as in a malformed URL.
  std::string get(CURLUPart part, unsigned flags = 0) const {
    char* text = nullptr;
    curl_url_get(url_.get(), part, &text, flags);
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
    return text != nullptr ? text : "";
  }

  bool has_credentials() const { return !(get(CURLUPART_USER) + get(CURLUPART_PASSWORD)).empty(); }

  void remove(CURLUPart part) { curl_url_set(url_.get(), part, nullptr, 0); }

 private:
  std::unique_ptr<CURLU, void (*)(CURLU*)> url_{curl_url(), curl_url_cleanup};
};

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

bool fits_header_name(unsigned char c) {
  return std::isalnum(c) != 0 || std::string_view("!#$%&'*+-.^_`|~").contains(c);
}

bool is_control(unsigned char c) { return std::iscntrl(c) != 0; }

}  // namespace

void require_http_url(const std::string& url) {
  const std::string scheme = Url(url).get(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") {
    refuse("the server's address is not a URL such as http://127.0.0.1:8000");
  }
}

bool Endpoint::has_header(std::string_view name) const {
  return std::ranges::any_of(headers, [&](std::string_view header) {
    return same_letters(header.substr(0, header.find(':')), name);
  });
}

void Endpoint::add_header(std::string_view name, std::string_view value) {
  name = trimmed(name);
  value = trimmed(value);
  if (name.empty() || !std::ranges::all_of(name, fits_header_name)) {
    refuse("a header's name must be one word, such as X-Tenant");
  }
  if (value.empty() || std::ranges::any_of(value, is_control)) {
    refuse("the value of {} is empty, or holds a line break or another control character", name);
  }
  headers.push_back(fmt::format("{}: {}", name, value));
}

void Endpoint::add_api_key() {
  const char* key = std::getenv("OPENAI_API_KEY");
  if (key == nullptr || trimmed(key).empty()) return;
  if (has_header("Authorization") || Url(url).has_credentials()) return;
  if (std::ranges::any_of(trimmed(key), is_control)) {
    refuse("OPENAI_API_KEY holds a line break or another control character; set it again");
  }
  add_header("Authorization", fmt::format("Bearer {}", trimmed(key)));
}

std::string Endpoint::shown_url() const {
  require_http_url(url);
  Url parsed(url);
  for (const CURLUPart part : {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY}) {
    parsed.remove(part);
  }
  return parsed.get(CURLUPART_URL);
}

std::string Endpoint::quote(std::string words) const {
  constexpr std::size_t kShortestSecret = 4;  // Hiding "1" would only garble the message.
  constexpr std::size_t kMostBytes = 300;
  const auto hide = [&](std::string_view secret) {
    if (secret.size() < kShortestSecret) return;
    for (std::size_t at = 0; (at = words.find(secret, at)) != words.npos; at += secret.size()) {
      words.replace(at, secret.size(), secret.size(), '*');
    }
  };
  for (const std::string_view header : headers) {
    const std::string_view value = trimmed(header.substr(header.find(':') + 1));
    hide(value);
    hide(value.substr(value.find(' ') + 1));  // What follows "Bearer".
  }
  const Url parsed(url);
  for (const CURLUPart part : {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY}) {
    hide(parsed.get(part, CURLU_URLDECODE));
  }
  if (const std::size_t at = words.find("Basic "); at != words.npos && parsed.has_credentials()) {
    const std::string encoded = words.substr(at + std::strlen("Basic "));
    hide(encoded.substr(0, encoded.find_first_of(" \r\n\"'")));
  }
  const std::string_view shown = trimmed(words);
  return fmt::format("{:?}{}", shown.substr(0, kMostBytes), shown.size() > kMostBytes ? "..." : "");
}

}  // namespace assay
