#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace assay {

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

MappedFile::MappedFile(const std::filesystem::path& path) {
  std::error_code error;
  const std::size_t size = std::filesystem::file_size(path, error);
  if (error == std::errc::not_supported) {
    refuse("{}: cannot read a pipe or a device; save its contents to a file", path.string());
  }
  if (error) refuse("{}: cannot read: {}", path.string(), error.message());
  if (size == 0) return;

  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* address =
      descriptor < 0 ? MAP_FAILED : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  error.assign(errno, std::generic_category());
  if (descriptor >= 0) close(descriptor);
  if (address == MAP_FAILED) refuse("{}: cannot read: {}", path.string(), error.message());
  bytes_ = {static_cast<const std::byte*>(address), size};
}

MappedFile::MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

std::string_view MappedFile::text() const {
  return without_byte_order_mark({reinterpret_cast<const char*>(bytes_.data()), bytes_.size()});
}

void MappedFile::release(std::span<const std::byte> range) {
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(range.data()) % getpagesize();
  madvise(const_cast<std::byte*>(range.data() - lead), range.size() + lead, MADV_DONTNEED);
}

}  // namespace assay
