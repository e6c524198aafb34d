#pragma once

#include <filesystem>
#include <string_view>

namespace assay {

/// Creates or replaces a file, and the folders on the way to it. Whatever happens, even a power
/// cut, it holds its old contents or its new ones. Links are followed and permissions kept.
/// A device, a pipe or a standard stream is simply written to.
void write_whole_file(const std::filesystem::path& path, std::string_view bytes);

/// Refuses, before the work that would fill it, a path that cannot be written. Changes nothing.
void require_writable(const std::filesystem::path& path);

}  // namespace assay
