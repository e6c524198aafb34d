#include "evidence/log_path.h"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "base/spelling.h"

namespace assay {

std::optional<std::string> log_path_problem(const std::filesystem::path& folder,
                                            const std::string& path) {
  // The system would read a path only as far as a NUL, and find some other file.
  if (path.empty() || path.contains('\0')) {
    return fmt::format("expected the path of a file, got {}", in_quotes(path));
  }
  const std::filesystem::path steps = path;
  if (steps.is_absolute() || std::ranges::count(steps, "..") > 0) {
    return fmt::format("expected a path relative to the record's folder and without '..', got {}",
                       in_quotes(path));
  }
  std::error_code error;
  if (is_regular_file(folder / steps, error)) return std::nullopt;
  return fmt::format("expected a file at {} in the record's folder: {}", in_quotes(path),
                     error ? error.message() : "it is not a regular file");
}

}  // namespace assay
