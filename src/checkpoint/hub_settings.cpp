#include "checkpoint/hub_settings.h"

#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <initializer_list>
#include <optional>

#include "base/error.h"
#include "base/mapped_file.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

/// The value of the first of `names` that is set.
std::optional<std::string> variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return std::nullopt;
}

bool switched_on(std::initializer_list<const char*> names) {
  const std::string value = variable(names).value_or("");
  return std::ranges::any_of(std::initializer_list{"1", "on", "yes", "true"},
                             [&](const char* on) { return strcasecmp(value.c_str(), on) == 0; });
}

fs::path user_home() {
  if (const auto home = variable({"HOME"})) return *home;
  const passwd* user = getpwuid(getuid());
  if (user == nullptr) refuse("this user has no home folder for the model cache; set HF_HOME");
  return user->pw_dir;
}

/// No shell expands the "~" of a variable set in a Dockerfile or a service file.
fs::path expanded(const std::string& path) {
  return path.starts_with("~/") ? user_home() / path.substr(2) : fs::path(path);
}

std::string find_token(const fs::path& hf_home) {
  if (switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  std::string token = variable({"HF_TOKEN"}).value_or("");
  const fs::path file = expanded(variable({"HF_TOKEN_PATH"}).value_or(hf_home / "token"));
  // In a shared HF_HOME the file may be someone else's.
  if (token.empty() && access(file.c_str(), R_OK) == 0) token = MappedFile(file).text();
  // Also keeps a line break from starting another header.
  std::erase_if(token, [](unsigned char c) { return c <= ' '; });
  return token;
}

std::chrono::seconds parse_timeout(std::string_view text) {
  constexpr int kLongest = 32767;  // libcurl's limit.
  int seconds = 0;
  if (std::from_chars(text.begin(), text.end(), seconds).ptr != text.end() || seconds <= 0) {
    refuse("HF_HUB_DOWNLOAD_TIMEOUT: expected a positive whole number of seconds, found '{}'",
           text);
  }
  return std::chrono::seconds(std::min(seconds, kLongest));
}

}  // namespace

std::string certificates_file() {
  return variable({"CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"}).value_or("");
}

std::string certificates_folder() { return variable({"SSL_CERT_DIR"}).value_or(""); }

HubSettings HubSettings::from_environment() {
  const fs::path hf_home =
      expanded(variable({"HF_HOME"})
                   .value_or(variable({"XDG_CACHE_HOME"}).value_or("~/.cache") + "/huggingface"));
  HubSettings settings{
      .cache =
          expanded(variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}).value_or(hf_home / "hub")),
      .endpoint = variable({"HF_ENDPOINT"}).value_or("https://huggingface.co"),
      .token = find_token(hf_home),
      .offline = switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
      .ca_file = certificates_file(),
      .ca_folder = certificates_folder(),
  };
  // Given no scheme, libcurl would send the token in the clear.
  if (!settings.endpoint.starts_with("https://") && !settings.endpoint.starts_with("http://")) {
    refuse("HF_ENDPOINT: expected an address that starts with https:// or http://");
  }
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  if (const auto timeout = variable({"HF_HUB_DOWNLOAD_TIMEOUT"})) {
    settings.stall_timeout = parse_timeout(*timeout);
  }
  return settings;
}

}  // namespace assay
