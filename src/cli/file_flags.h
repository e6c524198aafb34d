#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace assay::cli {

/// A flag that names a file, if it was given.
struct FileFlag {
  std::string_view name;
  std::optional<std::string> path;
};

/// Refuses, before the work that would fill it, an output that cannot be written, or that would
/// replace an input or another output.
void check_outputs(std::initializer_list<FileFlag> outputs, std::initializer_list<FileFlag> inputs);

}  // namespace assay::cli
