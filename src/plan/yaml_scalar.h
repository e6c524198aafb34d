#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "plan/yaml.h"

namespace assay::yaml {

/// The type that YAML 1.1 gives a scalar without quotes or a tag, if it is not null.
Kind kind_of_plain(const std::string& text);

/// The value of a scalar of Kind::kInteger, in base 2, 8, 10, 16 or 60. Saturates.
std::int64_t integer_of(std::string_view text);

}  // namespace assay::yaml
