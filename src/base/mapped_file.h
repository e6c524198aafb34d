#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

namespace assay {

/// Whether an optional file is there. A link that leads nowhere, as in a damaged hub cache, counts,
/// so that reading it is refused.
inline bool is_present(const std::filesystem::path& path) { return exists(symlink_status(path)); }

std::string_view without_byte_order_mark(std::string_view text);

/// A whole file, mapped read-only. One that is missing or unreadable is refused with its path.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(MappedFile&& other) noexcept;
  MappedFile& operator=(MappedFile&&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

  /// The contents without a leading UTF-8 byte order mark.
  std::string_view text() const;

  /// Takes a range of some MappedFile out of resident memory. It stays readable.
  static void release(std::span<const std::byte> range);

 private:
  std::span<const std::byte> bytes_;
};

}  // namespace assay
