#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "base/field.h"

namespace assay {

/// Visits the object on each line of a JSONL text, but for blank lines. Refusals start with
/// "SOURCE:LINE"; the first few are collected and thrown together at the end. A file of another
/// kind, such as a JSON array or UTF-16, gets one refusal.
void for_each_json_line(std::string_view text, const std::string& source,
                        const std::function<void(const Field&)>& visit);

void read_json_lines(const std::filesystem::path& path,
                     const std::function<void(const Field&)>& visit);

}  // namespace assay
