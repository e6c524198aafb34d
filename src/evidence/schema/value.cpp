#include "evidence/schema/value.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/spelling.h"

namespace assay::schema {

std::string_view type_of(const Json& value) {
  if (!value.is_number()) return value.type_name();
  const auto number = value.get<double>();
  if (!std::isfinite(number)) return "";
  return number == std::floor(number) ? "integer" : "number";
}

std::string canonical_form(const Json& value) {
  if (value.is_number()) return fmt::format("{:a}", value.get<Number>() + 0.0L);  // -0 + 0 is 0.
  if (value.is_string()) return fmt::format("{:?}", value.get_ref<const std::string&>());
  if (!value.is_structured()) return json_text(value);

  std::vector<std::string> parts;
  for (const auto& [key, part] : value.items()) {  // An array's keys are its indices.
    parts.push_back(fmt::format("{:?}:{}", key, canonical_form(part)));
  }
  std::ranges::sort(parts);
  return fmt::format("{}({})", value.type_name(), fmt::join(parts, ","));
}

std::string describe(const Json& value) {
  if (value.is_object()) return "an object";
  if (value.is_array()) return "an array of " + count_of(value.size(), "item");
  if (value.is_string()) return in_quotes(value.get_ref<const std::string&>());
  return type_of(value).empty() ? fmt::to_string(value.get<double>()) : json_text(value);
}

}  // namespace assay::schema
