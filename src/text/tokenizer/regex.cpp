#include "text/tokenizer/regex.h"

#include <cctype>
#include <string>

namespace assay::tokenizing {
namespace {

/// The construct at the start of `rest`: an escape, a counted repeat, the opening of a group, or
/// one byte. Empty if the two libraries may read it differently.
std::string_view portable_construct(std::string_view rest, bool in_class) {
  const auto through = [&](char close) { return rest.substr(0, rest.find(close) + 1); };
  if (rest.starts_with("\\p{") || rest.starts_with("\\P{")) {
    // General categories, but no scripts: PCRE2 takes \p{Han} to include shared punctuation.
    const std::string_view property = through('}');
    const bool category =
        property.size() <= 6 && std::string_view("LMNPSZC").contains(rest.substr(3, 1));
    return category ? property : "";
  }
  if (rest.starts_with("\\x{")) return through('}');
  if (rest.starts_with('\\') && rest.size() > 1) {
    const unsigned char escaped = rest[1];
    const bool literal = escaped < 0x80 && std::isalnum(escaped) == 0;
    const bool known = std::string_view("sSdDtnrf").contains(escaped);
    return literal || known ? rest.substr(0, 2) : "";
  }
  if (in_class) return rest.starts_with('[') || rest.starts_with("&&") ? "" : rest.substr(0, 1);
  if (rest.starts_with("(?") || rest.starts_with("(*")) {
    for (const std::string_view group : {"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"}) {
      if (rest.starts_with(group)) return group;
    }
    return "";
  }
  if (rest.starts_with('{')) {
    // To Oniguruma a following + or ? is a second repeat, and to PCRE2 a kind of the first.
    const std::string_view repeat = through('}');
    return rest.find_first_of("+?", repeat.size()) == repeat.size() ? "" : repeat;
  }
  return rest.starts_with("[]") || rest.starts_with("[^]") ? "" : rest.substr(0, 1);
}

std::string translate(std::string_view pattern, const Field& origin) {
  std::string translated;
  bool in_class = false;
  while (!pattern.empty()) {
    const std::string_view construct = portable_construct(pattern, in_class);
    if (construct.empty()) {
      origin.reject(
          fmt::format("the regular expression syntax at '{:.12}' is not supported", pattern));
    }
    pattern.remove_prefix(construct.size());
    if (construct == "[" || construct == "]") in_class = construct == "[";
    // PCRE2's own \s also matches U+180E.
    translated += construct == "\\s"   ? "\\p{White_Space}"
                  : construct == "\\S" ? "\\P{White_Space}"
                                       : construct;
  }
  return translated;
}

}  // namespace

Regex oniguruma_regex(std::string_view pattern, const Field& origin) {
  Regex regex(translate(pattern, origin), Regex::Mode::kSearch, origin,
              "the tokenizer's pattern cannot split this text");
  if (regex.can_match_nothing()) origin.reject("a pattern that can match no text is not supported");
  return regex;
}

}  // namespace assay::tokenizing
