#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/regex.h"
#include "evidence/schema/value.h"

namespace assay::schema {

struct Rule;
using SharedRule = std::shared_ptr<const Rule>;

/// One schema or subschema, with its keywords parsed and its reference resolved.
struct Rule {
  /// What it asks of the value itself, such as "an integer of at least 1".
  std::string expectation;

  bool allows_nothing = false;
  std::vector<std::string> types;              ///< Any, if empty.
  std::vector<std::set<std::string>> choices;  ///< Canonical forms: of `const`, and of `enum`.
  SharedRule referenced;
  std::vector<SharedRule> alternatives;

  std::optional<Number> minimum;
  std::optional<Number> exclusive_minimum;
  std::optional<Number> maximum;

  std::size_t min_length = 0;
  std::optional<Regex> pattern;

  std::size_t min_items = 0;
  std::optional<std::size_t> max_items;
  bool unique_items = false;
  SharedRule items;

  std::vector<std::string> required;
  std::map<std::string, SharedRule, std::less<>> properties;
  SharedRule other_properties;
};

/// Such as "a string or null".
std::string describe_alternatives(const Rule& rule);

/// Refuses, by its path, whatever in `definition` is malformed or not implemented.
SharedRule compile(Json definition);

}  // namespace assay::schema
