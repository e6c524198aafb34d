#pragma once

#include "base/field.h"
#include "base/regex.h"

namespace assay::schema {

/// A pattern with the meaning that ECMA-262 gives it, as JSON Schema requires: `$` is the very end
/// of the text, and `\d` and `\w` are ASCII. Syntax that PCRE2 may read differently is refused.
Regex ecma_regex(const Field& pattern);

}  // namespace assay::schema
