#include "cli/file_flags.h"

#include <filesystem>
#include <vector>

#include "base/faults.h"
#include "base/whole_file.h"

namespace assay::cli {
namespace {

namespace fs = std::filesystem;

/// A device or a pipe loses nothing by being written twice.
bool is_same_file(const fs::path& first, const fs::path& second) {
  std::error_code unknown;
  const auto place = [&](const fs::path& path) {
    return weakly_canonical(absolute(path, unknown), unknown);
  };
  return !is_other(first) && place(first) == place(second);
}

}  // namespace

void check_outputs(std::initializer_list<FileFlag> outputs,
                   std::initializer_list<FileFlag> inputs) {
  Faults faults;
  std::vector<FileFlag> taken(inputs);
  for (const FileFlag& output : outputs) {
    if (!output.path) continue;
    faults.attempt(output.name, [&] {
      require_writable(*output.path);
      for (const FileFlag& other : taken) {
        if (!other.path || !is_same_file(*output.path, *other.path)) continue;
        refuse("{} is also the file of {}; choose another", *output.path, other.name);
      }
    });
    taken.push_back(output);
  }
  faults.refuse_if_any();
}

}  // namespace assay::cli
