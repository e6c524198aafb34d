#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "checkpoint/cache_file.h"

namespace assay {

/// Whether `text` can be a git commit or blob id, or a SHA-256. Only these become cache paths.
bool is_sha1(std::string_view text);
bool is_sha256(std::string_view text);

/// What the hub says that a file's contents are.
struct BlobId {
  std::string hash;  ///< The SHA-256 of a large (LFS) file, or git's SHA-1 id of a small one.
  std::size_t size = 0;
};

/// A download in progress. It outlives the process, so that the next one can resume it.
class PartialBlob {
 public:
  PartialBlob(const std::filesystem::path& destination, BlobId blob);

  std::size_t size() const { return file_.size(); }
  void write(std::size_t offset, std::string_view bytes) { file_.write(offset, bytes); }

  /// Moves the contents to their destination if they have the right hash, else discards them.
  [[nodiscard]] bool publish();

 private:
  std::filesystem::path destination_;
  BlobId blob_;
  CacheFile file_;
};

}  // namespace assay
