#include "text/tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

namespace assay::tokenizing {
namespace {

using Code = utf8proc_int32_t;

int combining_class(Code code) { return utf8proc_get_property(code)->combining_class; }

bool within(char32_t code, char32_t first, char32_t last) { return first <= code && code <= last; }

}  // namespace

bool is_space(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return within(code, '\t', '\r') || code == 0x85 ||
         within(category, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_word_character(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  const bool letter_mark_or_numeral = within(category, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL);
  const bool joiner = category == UTF8PROC_CATEGORY_PC || within(code, 0x200C, 0x200D);
  const bool enclosed_letter = within(code, 0x24B6, 0x24E9) || within(code, 0x1F130, 0x1F149) ||
                               within(code, 0x1F150, 0x1F169) || within(code, 0x1F170, 0x1F189);
  return letter_mark_or_numeral || joiner || enclosed_letter;
}

// utf8proc_NFC would do, but it orders a run of combining marks in quadratic time.
std::string to_nfc(std::string_view text) {
  // Nothing changes below U+0300, whose first byte is 0xCC.
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0xCC; })) {
    return std::string(text);
  }
  constexpr auto kOptions = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);

  std::vector<Code> codes;
  codes.reserve(text.size());
  while (!text.empty()) {
    const Character character = first_character(text);
    text.remove_prefix(character.size);
    std::array<Code, 4> parts{};  // No canonical decomposition is longer.
    const auto count =
        utf8proc_decompose_char(character.code, parts.data(), parts.size(), kOptions, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }

  for (auto marks = codes.begin(); marks != codes.end();) {
    marks = std::find_if(marks, codes.end(), combining_class);
    const auto end = std::find_if_not(marks, codes.end(), combining_class);
    std::ranges::stable_sort(marks, end, {}, combining_class);
    marks = end;
  }

  codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), kOptions));
  std::string composed;
  for (const Code code : codes) append_character(code, composed);
  return composed;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string replaced;
  for (std::size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    replaced.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  replaced.append(text);
  return replaced;
}

}  // namespace assay::tokenizing
