#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace assay::jinja {

/// Refuses bad syntax, and tags, filters and tests that are not supported, even in a branch that
/// never runs. A refusal starts with `name` and the line.
Block parse(std::string_view source, std::string_view name);

}  // namespace assay::jinja
