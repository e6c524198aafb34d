#include "base/whole_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <system_error>

#include "base/error.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

void check(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

void write_to(const fs::path& path, const char* mode, std::string_view bytes) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), mode), std::fclose);
  check(file != nullptr);
  check(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file.get()) == 1);
  check(std::fflush(file.get()) == 0);
  check(fsync(fileno(file.get())) == 0 || errno == EINVAL);  // A pipe has nothing to sync.
}

/// Standard output counts even if it leads to a file, which a rename would take away from it.
bool is_stream(const fs::path& path) {
  std::error_code unknown;
  return is_other(path) || equivalent(path, "/dev/stdout", unknown);
}

void replace(const fs::path& path, std::string_view bytes) {
  create_directories(path.parent_path());
  const fs::path draft = path.parent_path() / fmt::format(".assay-{:x}", std::random_device()());
  try {
    write_to(draft, "wxe", bytes);
    if (exists(path)) permissions(draft, status(path).permissions());
    rename(draft, path);
  } catch (const std::system_error&) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace

void write_whole_file(const fs::path& path, std::string_view bytes) try {
  if (is_stream(path)) {
    std::fflush(stdout);
    write_to(path, "ae", bytes);
  } else {
    replace(weakly_canonical(absolute(path)), bytes);
  }
} catch (const std::system_error& error) {
  fail("{}: cannot write: {}", path.string(), error.code().message());
}

void require_writable(const fs::path& path) try {
  if (!path.has_filename() || is_directory(path)) {
    refuse("'{}' is not a file's name; give one", path.string());
  }
  if (exists(path)) check(access(path.c_str(), W_OK) == 0);
  if (is_stream(path)) return;
  fs::path folder = weakly_canonical(absolute(path)).parent_path();
  while (!exists(folder)) folder = folder.parent_path();
  check(access((folder / "").c_str(), W_OK | X_OK) == 0);
} catch (const std::system_error& error) {
  refuse("{}: cannot write: {}; choose another place", path.string(), error.code().message());
}

}  // namespace assay
