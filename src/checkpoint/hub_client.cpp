#include "checkpoint/hub_client.h"

#include <curl/curl.h>
#include <spdlog/spdlog.h>

#include <charconv>
#include <memory>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/progress.h"

namespace assay {
namespace {

constexpr std::size_t kMegabyte = 1'000'000;

std::string readable(double bytes) {
  if (bytes >= 1e9) return fmt::format("{:.2f} GB", bytes / 1e9);
  if (bytes >= 1e6) return fmt::format("{:.1f} MB", bytes / 1e6);
  return fmt::format("{:.1f} kB", bytes / 1e3);
}

/// For a large file the hub redirects to storage, and gives the file's own facts as X-Linked-*.
std::optional<RemoteFile> describe(const std::string& name, const HubResponse& response) {
  const auto linked_or = [&](const char* linked, const char* plain) {
    return response.header(response.headers.contains(linked) ? linked : plain);
  };
  RemoteFile file{name, response.header("x-repo-commit"), {linked_or("x-linked-etag", "etag")}};
  std::string& hash = file.blob.hash;
  if (hash.starts_with("W/")) hash.erase(0, 2);
  std::erase(hash, '"');
  const std::string size = linked_or("x-linked-size", "content-length");
  const bool sized =
      std::from_chars(size.data(), size.data() + size.size(), file.blob.size).ec == std::errc();
  if (!sized || !is_sha1(file.commit) || !(is_sha1(hash) || is_sha256(hash))) return std::nullopt;
  return file;
}

}  // namespace

HubClient::HubClient(const HubSettings& settings, std::string model)
    : settings_(settings), model_(std::move(model)), http_(settings) {}

std::string HubClient::url_of(const std::string& revision, const std::string& file) const {
  const std::unique_ptr<char, void (*)(void*)> escaped(curl_easy_escape(nullptr, file.c_str(), 0),
                                                       curl_free);
  if (!escaped) throw std::bad_alloc();
  return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, model_, revision, escaped.get());
}

std::optional<RemoteFile> HubClient::find(const std::optional<std::string>& commit,
                                          const std::string& file, int attempts) {
  HubResponse response;
  for (int failures = 0; response.status == 0;) {
    try {
      response = http_.head(url_of(commit.value_or("main"), file), "x-linked-size");
    } catch (const TransientError& error) {
      wait_or_give_up(file, error, ++failures, attempts);
    }
  }
  // Mirrors leave out the error code. Their 404 is about the file once the model is known to exist.
  const std::string code = response.header("x-error-code");
  if (response.status == 404 && (code == "EntryNotFound" || (code.empty() && commit))) return {};
  if (response.status >= 400) reject(file, response);

  std::optional<RemoteFile> remote = describe(file, response);
  if (!remote || remote->commit != commit.value_or(remote->commit)) {
    fail(
        "{}: the answer about {} lacks a valid commit, hash or size, so it is not from a Hugging "
        "Face hub; check HF_ENDPOINT and any proxy",
        model_, file);
  }
  return remote;
}

void HubClient::download(const RemoteFile& file, PartialBlob& partial) {
  // The damage may be in what an earlier run left, so a second download from the start is worth it.
  for (int round = 0; round < 2; ++round) {
    for (int failures = 0; partial.size() < file.blob.size;) {
      const std::size_t before = partial.size();
      try {
        receive_rest(file, partial);
      } catch (const TransientError& error) {
        failures = partial.size() > before ? 1 : failures + 1;
        wait_or_give_up(file.name, error, failures, kAttempts);
      }
    }
    if (partial.publish()) return;
    spdlog::warn("{} does not have the hash that the hub gives; discarding it", file.name);
  }
  fail("{}: {} arrived twice with the wrong hash; check HF_ENDPOINT and any proxy", model_,
       file.name);
}

void HubClient::receive_rest(const RemoteFile& file, PartialBlob& partial) {
  spdlog::info("downloading {} ({}){}", file.name, readable(file.blob.size),
               partial.size() > 0 ? ", resuming at " + readable(partial.size()) : "");
  Progress progress(file.name, file.blob.size / kMegabyte, "MB", partial.size() / kMegabyte);
  const HubResponse response = http_.get(
      url_of(file.commit, file.name), partial.size(),
      [&](std::size_t offset, std::string_view bytes) {
        if (offset + bytes.size() > file.blob.size) {
          fail("{}: the hub sent more than the {} bytes of {}; check HF_ENDPOINT and any proxy",
               model_, file.blob.size, file.name);
        }
        partial.write(offset, bytes);
        progress.update((offset + bytes.size()) / kMegabyte);
      });
  if (response.status >= 300) reject(file.name, response);
  if (partial.size() < file.blob.size) throw TransientError("the transfer ended early");
}

void HubClient::wait_or_give_up(const std::string& file, const TransientError& error, int failures,
                                int attempts) const {
  if (failures >= attempts) {
    fail("{}: cannot fetch {}: {}; check the network and run again to resume", model_, file,
         error.what());
  }
  const std::chrono::duration<double> delay = settings_.first_retry_delay * (1 << (failures - 1));
  spdlog::warn("{}: {}; trying again in {} s", file, error.what(), delay.count());
  std::this_thread::sleep_for(delay);
}

void HubClient::reject(const std::string& file, const HubResponse& response) const {
  const std::string code = response.header("x-error-code");
  const char* access =
      settings_.token.empty() ? "set HF_TOKEN" : "check that your token is valid and may read it";
  if (code == "GatedRepo") {
    refuse("{} is gated: accept its terms on its page on the hub, and {}", model_, access);
  }
  if (code == "RevisionNotFound") {
    refuse("{}: the hub no longer has the cached commit; delete the model from {} to start afresh",
           model_, settings_.cache.string());
  }
  // To hide private models, the hub answers 401 for a name that does not exist.
  if (response.status == 401 || (response.status == 404 && code != "EntryNotFound")) {
    refuse(
        "'{}' is neither a folder nor a model on the hub (HTTP {}); check the spelling, or if it "
        "is private, {}",
        model_, response.status, access);
  }
  if (response.status == 403) {
    refuse(
        "{}: the hub forbids access to {} (HTTP 403); {}, or ask whoever runs your mirror or "
        "proxy",
        model_, file, access);
  }
  fail("{}: cannot fetch {}: the hub answered HTTP {}", model_, file, response.status);
}

}  // namespace assay
