#include "text/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace assay {
namespace {

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

}  // namespace

std::size_t valid_utf8_size(std::string_view text) {
  std::size_t valid = 0;
  while (valid < text.size()) {
    const bool ascii = static_cast<unsigned char>(text[valid]) < 0x80;
    const std::size_t size = ascii ? 1 : first_character(text.substr(valid)).size;
    if (size == 0) break;
    valid += size;
  }
  return valid;
}

std::size_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, starts_character);
}

Character first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t size = utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  return {static_cast<char32_t>(code), size < 0 ? 0 : static_cast<std::size_t>(size)};
}

std::size_t last_character_start(std::string_view text) {
  std::size_t start = text.size() - 1;
  while (start > 0 && !starts_character(text[start])) --start;
  return start;
}

Character last_character(std::string_view text) {
  return first_character(text.substr(last_character_start(text)));
}

void append_character(char32_t code, std::string& text) {
  std::array<char, 4> bytes{};
  text.append(bytes.data(),
              utf8proc_encode_char(code, reinterpret_cast<utf8proc_uint8_t*>(bytes.data())));
}

}  // namespace assay
