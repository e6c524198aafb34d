#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace assay {

/// Why a record in `folder` may not name `path` as a log, if it may not. A log is a regular file,
/// or a link to one, at a relative path with no `..`, so that it travels with the record.
std::optional<std::string> log_path_problem(const std::filesystem::path& folder,
                                            const std::string& path);

}  // namespace assay
