#pragma once

#include <limits>
#include <string>
#include <string_view>

#include "base/json.h"

/// JSON values as JSON Schema sees them.
namespace assay::schema {

/// Holds every number of a Json exactly. The library's own comparisons round, and wrap around.
using Number = long double;
static_assert(std::numeric_limits<Number>::digits >= 64);

/// The narrowest name that `type` has for the value: 1.0 is an "integer". Empty for NaN and
/// infinities, which JSON lacks.
std::string_view type_of(const Json& value);

/// The same for two values exactly if they are equal: whatever the order of keys, and 1 as 1.0.
std::string canonical_form(const Json& value);

/// Short and printable, for a message.
std::string describe(const Json& value);

}  // namespace assay::schema
