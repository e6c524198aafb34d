#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace assay {

struct Character {
  char32_t code;
  std::size_t size;  ///< In bytes; 0 if the bytes are not valid UTF-8.
};

/// The length of the longest prefix that is valid UTF-8.
std::size_t valid_utf8_size(std::string_view text);

std::size_t count_characters(std::string_view text);

/// `text` may not be empty.
Character first_character(std::string_view text);
std::size_t last_character_start(std::string_view text);
Character last_character(std::string_view text);

void append_character(char32_t code, std::string& text);

}  // namespace assay
