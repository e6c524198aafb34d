#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "text/utf8.h"

// Python's strings, over UTF-8: a character is a code point.
namespace assay::jinja {

/// Remove one character from a text that is not empty. Invalid UTF-8 is refused.
char32_t pop_front(std::string_view& text);
char32_t pop_back(std::string_view& text);

std::string encode(char32_t character);
bool is_space(char32_t character);
bool is_printable(char32_t character);

/// Refuses to grow `text` past kMaxStringBytes.
void append(std::string& text, std::string_view more);

/// As std::string_view::find, but in linear time on any input.
std::size_t find(std::string_view text, std::string_view part);

enum class Ends { kLeft, kRight, kBoth };
std::string_view strip(std::string_view text, Ends ends);
std::string_view strip(std::string_view text, Ends ends, std::string_view characters);

std::string upper(std::string_view text);
std::string lower(std::string_view text);
std::string capitalize(std::string_view text);
std::string title(std::string_view text);

}  // namespace assay::jinja
