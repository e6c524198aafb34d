#include "base/whole_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <system_error>

#include "base/error.h"
#include "base/mapped_file.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

void check(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

File open_file(const fs::path& path, const char* mode) {
  File file(std::fopen(path.c_str(), mode), std::fclose);
  check(file != nullptr);
  return file;
}

void write_to(FILE* file, std::string_view bytes) {
  check(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file) == 1);
  check(std::fflush(file) == 0);
  check(fsync(fileno(file)) == 0 || errno == EINVAL);  // A pipe has nothing to sync.
}

/// Standard output or error, if `path` leads where it does. A rename would take a file away from
/// the stream, and after a second opening the two would write over each other.
FILE* standard_stream(const fs::path& path) {
  struct stat named{};
  if (stat(path.c_str(), &named) != 0) return nullptr;
  for (FILE* stream : {stdout, stderr}) {
    struct stat opened{};
    if (fstat(fileno(stream), &opened) != 0) continue;
    if (opened.st_dev == named.st_dev && opened.st_ino == named.st_ino) return stream;
  }
  return nullptr;
}

/// Where links lead, even if nothing is there yet.
fs::path destination(fs::path path) {
  while (!exists(path) && is_symlink(path)) path = path.parent_path() / read_symlink(path);
  return weakly_canonical(absolute(path));
}

void replace(const fs::path& path, std::string_view bytes) {
  create_directories(path.parent_path());
  const fs::path draft = path.parent_path() / fmt::format(".assay-{:x}", std::random_device()());
  const File file = open_file(draft, "wxe");
  try {
    if (exists(path)) permissions(draft, status(path).permissions());
    write_to(file.get(), bytes);
    rename(draft, path);
  } catch (const std::system_error&) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace

void write_whole_file(const fs::path& path, std::string_view bytes) try {
  if (FILE* stream = standard_stream(path)) {
    write_to(stream, bytes);
  } else if (is_other(path)) {
    write_to(open_file(path, "ae").get(), bytes);
  } else {
    replace(destination(path), bytes);
  }
} catch (const std::system_error& error) {
  fail("{}: cannot write: {}", path.string(), error.code().message());
}

void require_writable(const fs::path& path) try {
  const fs::path name = path.filename();
  if (name.empty() || name == "." || name == ".." || is_directory(path)) {
    refuse("'{}' is not a file's name; give one", path.string());
  }
  if (standard_stream(path) != nullptr) return;
  if (exists(path)) check(access(path.c_str(), W_OK) == 0);
  if (is_other(path)) return;
  fs::path folder = destination(path).parent_path();
  while (!is_present(folder)) folder = folder.parent_path();
  check(access((folder / "").c_str(), W_OK | X_OK) == 0);
} catch (const std::system_error& error) {
  refuse("{}: cannot write: {}; choose another place", path.string(), error.code().message());
}

}  // namespace assay
