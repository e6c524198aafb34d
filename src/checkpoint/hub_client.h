#pragma once

#include <optional>
#include <string>

#include "checkpoint/http_client.h"
#include "checkpoint/hub_settings.h"
#include "checkpoint/partial_blob.h"

namespace assay {

/// A file on the hub. The commit and the hash are known to be hexadecimal, so safe in a path.
struct RemoteFile {
  std::string name;
  std::string commit;
  BlobId blob;
};

/// Asks the hub about one model's files, and downloads them.
class HubClient {
 public:
  /// How many tries in a row may fail without bringing a download any further.
  static constexpr int kAttempts = 5;

  HubClient(const HubSettings& settings, std::string model);

  /// Looks in `commit`, or with none in the main branch. Gives nothing if there is no such file.
  std::optional<RemoteFile> find(const std::optional<std::string>& commit, const std::string& file,
                                 int attempts = kAttempts);

  /// Completes, checks and publishes `partial`.
  void download(const RemoteFile& file, PartialBlob& partial);

 private:
  std::string url_of(const std::string& revision, const std::string& file) const;
  void receive_rest(const RemoteFile& file, PartialBlob& partial);
  void wait_or_give_up(const std::string& file, const TransientError& error, int failures,
                       int attempts) const;
  [[noreturn]] void reject(const std::string& file, const HubResponse& response) const;

  const HubSettings& settings_;
  std::string model_;
  HttpClient http_;
};

}  // namespace assay
