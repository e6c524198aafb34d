#include "text/jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "text/jinja/limits.h"

namespace assay::jinja {
namespace {

template <class... Categories>
bool in_category(char32_t character, Categories... categories) {
  const auto category = utf8proc_category(character);
  return ((category == categories) || ...);
}

template <class Predicate>
std::string_view strip_if(std::string_view text, Ends ends, Predicate unwanted) {
  if (ends != Ends::kRight) {
    for (auto rest = text; !rest.empty() && unwanted(pop_front(rest));) text = rest;
  }
  if (ends != Ends::kLeft) {
    for (auto rest = text; !rest.empty() && unwanted(pop_back(rest));) text = rest;
  }
  return text;
}

/// The letters that a ligature, a sharp s or the like turns into when it has no capital of its own.
std::u32string spell_out(char32_t character) {
  if (!in_category(character, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LT)) return {character};
  std::array<utf8proc_int32_t, 4> folded{};
  const auto count =
      utf8proc_decompose_char(character, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  if (count < 2) return {character};
  return {folded.begin(), folded.begin() + count};
}

bool is_cased(char32_t character) {
  return in_category(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LT);
}

/// Whether the first character that `pop` takes, past marks and apostrophes, has a case.
bool meets_cased_letter(std::string_view text, char32_t (*pop)(std::string_view&)) {
  while (!text.empty()) {
    const char32_t character = pop(text);
    if (std::u32string_view(U"'.:\u00B7\u2018\u2019").contains(character) ||
        in_category(character, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME, UTF8PROC_CATEGORY_CF,
                    UTF8PROC_CATEGORY_LM, UTF8PROC_CATEGORY_SK)) {
      continue;
    }
    return is_cased(character);
  }
  return false;
}

enum class Capitals { kNone, kFirst, kEachWord };

/// Lowers all but the `capitals`.
std::string recase(std::string_view text, Capitals capitals) {
  Budget::spend(text.size());
  std::string result;
  bool capital = capitals != Capitals::kNone;
  for (std::string_view rest = text; !rest.empty();) {
    const auto before = text.substr(0, text.size() - rest.size());
    const char32_t character = pop_front(rest);
    if (capital) {
      if (spell_out(character).size() > 1) {
        refuse("capitalizing '{}' is not supported", encode(character));
      }
      result += encode(utf8proc_totitle(character));
    } else if (character == U'Σ' && meets_cased_letter(before, pop_back) &&
               !meets_cased_letter(rest, pop_front)) {
      result += "ς";  // The form that ends a word.
    } else {
      result += character == U'İ' ? "i\u0307" : encode(utf8proc_tolower(character));
    }
    capital = capitals == Capitals::kEachWord && !is_cased(character);
  }
  return result;
}

}  // namespace

char32_t pop_front(std::string_view& text) {
  const auto [character, size] = first_character(text);
  if (size == 0) refuse("the text is not valid UTF-8");
  text.remove_prefix(size);
  return character;
}

char32_t pop_back(std::string_view& text) {
  const std::size_t start = last_character_start(text);
  std::string_view last = text.substr(start);
  text = text.substr(0, start);
  return pop_front(last);
}

std::string encode(char32_t character) {
  if (!utf8proc_codepoint_valid(character)) {
    refuse("U+{:X} is not a character", static_cast<unsigned>(character));
  }
  std::string text;
  append_character(character, text);
  return text;
}

bool is_space(char32_t character) {
  return (character >= '\t' && character <= '\r') || (character >= 0x1C && character <= ' ') ||
         character == 0x85 ||
         in_category(character, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZL, UTF8PROC_CATEGORY_ZP);
}

bool is_printable(char32_t character) {
  const char major_category = utf8proc_category_string(character)[0];
  return character == ' ' || (major_category != 'C' && major_category != 'Z');
}

void append(std::string& text, std::string_view more) {
  if (text.size() + more.size() > kMaxStringBytes) {
    refuse("the text grows past {} MiB", kMaxStringBytes >> 20);
  }
  Budget::allocate(more.size());
  text += more;
}

std::size_t find(std::string_view text, std::string_view part) {
  if (part.empty()) return 0;
  const void* found = memmem(text.data(), text.size(), part.data(), part.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - text.data();
}

std::string_view strip(std::string_view text, Ends ends) { return strip_if(text, ends, is_space); }

std::string_view strip(std::string_view text, Ends ends, std::string_view characters) {
  Budget::spend(characters.size());
  std::set<char32_t> unwanted;
  while (!characters.empty()) unwanted.insert(pop_front(characters));
  return strip_if(text, ends, [&](char32_t character) { return unwanted.contains(character); });
}

std::string upper(std::string_view text) {
  Budget::spend(text.size());
  std::string result;
  while (!text.empty()) {
    for (const char32_t letter : spell_out(pop_front(text))) {
      result += encode(utf8proc_toupper(letter));
    }
  }
  return result;
}

std::string lower(std::string_view text) { return recase(text, Capitals::kNone); }
std::string capitalize(std::string_view text) { return recase(text, Capitals::kFirst); }
std::string title(std::string_view text) { return recase(text, Capitals::kEachWord); }

}  // namespace assay::jinja
