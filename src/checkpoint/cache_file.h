#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>

namespace assay {

/// A file in the hub cache, open for writing. It and its folders are created if need be.
class CacheFile {
 public:
  explicit CacheFile(std::filesystem::path path);
  CacheFile(CacheFile&& other) noexcept;
  CacheFile& operator=(CacheFile&&) = delete;
  ~CacheFile();

  const std::filesystem::path& path() const { return path_; }
  std::size_t size() const;
  bool is_deleted() const;

  void write(std::size_t offset, std::string_view bytes);
  void clear();

  /// Fails now, rather than gigabytes later, if the disk has no room for `bytes` more.
  void require_room(std::size_t bytes) const;

  /// Flushes and renames, so that even after a power cut `destination` is whole or absent.
  void publish_as(const std::filesystem::path& destination);

  /// flock(2), which huggingface_hub uses too. It is held until the file is closed.
  bool try_lock();
  void lock();

 private:
  [[noreturn]] void fail_because(std::string_view reason) const;
  void check(bool succeeded) const;

  std::filesystem::path path_;
  int descriptor_ = -1;
};

}  // namespace assay
