#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/value.h"

namespace assay::jinja {

struct Parameter {
  std::string_view name;
  std::optional<Value> fallback;  // Without one, the argument is required.
};

struct Arguments {
  std::string_view callee;
  Values positional;
  std::vector<std::pair<std::string_view, Value>> keywords;

  /// Gives each parameter its argument or fallback by Python's rules, and refuses a mismatch.
  void bind(std::span<const Parameter> parameters, std::span<Value> values) const;

  template <std::size_t N>
  std::array<Value, N> bind(const Parameter (&parameters)[N]) const {
    std::array<Value, N> values;
    bind(parameters, values);
    return values;
  }

  void expect_none() const { bind({}, {}); }
};

using Filter = Value (*)(const Value& subject, const Arguments& arguments);
using Test = bool (*)(const Value& subject, const Arguments& arguments);

// These refuse a name that is not supported.
Filter find_filter(std::string_view name);
Test find_test(std::string_view name);

/// The callee of `arguments` names the filter or the method.
Value call_filter(const Value& subject, const Arguments& arguments);
Value call_method(const Value& subject, const Arguments& arguments);

/// A global function other than `namespace`, or an undefined value.
Value find_global(std::string_view name);

}  // namespace assay::jinja
