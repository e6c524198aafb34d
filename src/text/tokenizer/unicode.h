#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace assay::tokenizing {

struct Character {
  char32_t code;
  std::size_t size;  ///< In bytes.
};

/// The length of the longest prefix that is valid UTF-8. All else here requires valid text.
std::size_t valid_utf8_size(std::string_view text);

/// `text` may not be empty.
Character first_character(std::string_view text);
Character last_character(std::string_view text);

void append_character(char32_t code, std::string& text);

/// The White_Space property.
bool is_space(char32_t code);

/// `\w` as Unicode Technical Standard #18 defines it.
bool is_word_character(char32_t code);

std::string to_nfc(std::string_view text);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

}  // namespace assay::tokenizing
