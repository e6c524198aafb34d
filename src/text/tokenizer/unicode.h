#pragma once

#include <string>
#include <string_view>

#include "text/utf8.h"

// All of these require valid UTF-8.
namespace assay::tokenizing {

/// The White_Space property.
bool is_space(char32_t code);

/// `\w` as Unicode Technical Standard #18 defines it.
bool is_word_character(char32_t code);

std::string to_nfc(std::string_view text);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

}  // namespace assay::tokenizing
