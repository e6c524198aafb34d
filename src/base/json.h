#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace assay {

/// Keeps keys in order, as chat templates and readers expect. Look-up by key is linear.
/// Headers see only this declaration; a source file includes <nlohmann/json.hpp> itself.
using Json = nlohmann::ordered_json;

inline constexpr int kMaxJsonDepth = 64;

/// Parses in time linear in the text. Malformed text, invalid UTF-8, a key given twice and nesting
/// past kMaxJsonDepth are refused with a message that starts with `source`.
Json parse_json(std::string_view text, std::string_view source);

/// Also refuses any other kind of value.
Json parse_json_object(std::string_view text, std::string_view source);

Json read_json(const std::filesystem::path& path);

/// On one line, unless `indent` is given. Bytes that are not UTF-8, as in a path, become U+FFFD.
std::string json_text(const Json& json, int indent = -1);

}  // namespace assay
