#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "checkpoint/partial_blob.h"

namespace assay {

/// One model's part of the cache, laid out as huggingface_hub lays it out:
///
///     models--OWNER--NAME/refs/main                the commit in use
///                         blobs/HASH               contents
///                         snapshots/COMMIT/FILE    a link to a blob
///                         .no_exist/COMMIT/FILE    the commit has no such file
///                         trees/COMMIT.json        the commit's files (only read here)
///     .locks/models--OWNER--NAME/HASH.lock
class HubCache {
 public:
  HubCache(const std::filesystem::path& root, std::string model);

  std::optional<std::string> main_commit() const;
  void set_main_commit(const std::string& commit) const;

  std::filesystem::path snapshot(const std::string& commit) const;

  /// Whether the commit has such a file on the hub, if the cache has recorded that.
  std::optional<bool> is_on_hub(const std::string& commit, const std::string& file) const;
  void record_absent(const std::string& commit, const std::string& file) const;

  /// Puts a file into its snapshot. Unless the blob is there already, `download` must complete it.
  /// Waits while another process works on the same blob.
  void add(const std::string& commit, const std::string& file, const BlobId& blob,
           const std::function<void(PartialBlob&)>& download) const;

 private:
  std::filesystem::path absence_marker(const std::string& commit, const std::string& file) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace assay
