#pragma once

#include <optional>
#include <string>

#include "text/jinja/value.h"

namespace assay::jinja {

/// Python's str(). What Python would print with its address, such as a generator, is refused.
void print(std::string& out, const Value& value);
std::string to_string(const Value& value);

struct JsonStyle {
  std::optional<std::string> indent;
  std::string item_separator;
  std::string key_separator;
  bool ensure_ascii;
  bool sort_keys;
};

/// Python's json.dumps().
std::string dump_json(const Value& value, const JsonStyle& style);

}  // namespace assay::jinja
