#include "checkpoint/cache_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace assay {

CacheFile::CacheFile(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code error;
  create_directories(path_.parent_path(), error);
  if (error) fail_because(error.message());
  descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  check(descriptor_ >= 0);
}

CacheFile::CacheFile(CacheFile&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

CacheFile::~CacheFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::size_t CacheFile::size() const {
  const off_t end = lseek(descriptor_, 0, SEEK_END);
  check(end >= 0);
  return end;
}

bool CacheFile::is_deleted() const {
  struct stat status{};
  check(fstat(descriptor_, &status) == 0);
  return status.st_nlink == 0;
}

void CacheFile::write(std::size_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    check(written > 0);
    bytes.remove_prefix(written);
    offset += written;
  }
}

void CacheFile::clear() { check(ftruncate(descriptor_, 0) == 0); }

void CacheFile::require_room(std::size_t bytes) const {
  const std::filesystem::space_info disk = space(path_.parent_path());
  // Some network file systems report no capacity at all.
  if (disk.capacity > 0 && disk.available < bytes) {
    fail_because(fmt::format("it needs {} MB more, and the disk has {} MB free", bytes / 1'000'000,
                             disk.available / 1'000'000));
  }
}

void CacheFile::publish_as(const std::filesystem::path& destination) {
  check(fsync(descriptor_) == 0);
  create_directories(destination.parent_path());
  rename(path_, destination);
}

bool CacheFile::try_lock() {
  const bool locked = flock(descriptor_, LOCK_EX | LOCK_NB) == 0;
  check(locked || errno == EWOULDBLOCK);
  return locked;
}

void CacheFile::lock() { check(TEMP_FAILURE_RETRY(flock(descriptor_, LOCK_EX)) == 0); }

void CacheFile::fail_because(std::string_view reason) const {
  fail("{}: cannot write: {}; put that right, or move the cache with HF_HUB_CACHE", path_.string(),
       reason);
}

void CacheFile::check(bool succeeded) const {
  if (!succeeded) fail_because(std::generic_category().message(errno));
}

}  // namespace assay
