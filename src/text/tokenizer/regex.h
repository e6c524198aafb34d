#pragma once

#include <string_view>

#include "base/field.h"
#include "base/regex.h"

namespace assay::tokenizing {

/// A pattern written for Oniguruma, as those in tokenizer.json are. Syntax that PCRE2 reads
/// differently is translated or refused, pointing at `origin`. No match is ever empty.
Regex oniguruma_regex(std::string_view pattern, const Field& origin);

}  // namespace assay::tokenizing
