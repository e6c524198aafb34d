#include "evidence/schema/pattern.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <string>
#include <string_view>

#include "base/spelling.h"

namespace assay::schema {
namespace {

/// An escape, the opening of a group, or one byte.
std::string_view first_construct(std::string_view rest, bool in_class) {
  if (rest.starts_with("\\u")) return rest.substr(0, 6);
  if (rest.starts_with('\\')) return rest.substr(0, 2);
  if (in_class) return rest.substr(0, 1);
  for (const std::string_view odd : {"(*", "[]", "[^]", "{,", "*+", "++", "?+", "}+"}) {
    if (rest.starts_with(odd)) return odd;
  }
  return rest.substr(0, rest.starts_with("(?<") ? 4 : rest.starts_with("(?") ? 3 : 1);
}

std::optional<std::string> translate_escape(std::string_view escape, bool in_class) {
  const unsigned char letter = escape[1];
  if (letter == 'u') return fmt::format("\\x{{{}}}", escape.substr(2));
  if (std::ispunct(letter) != 0 || std::string_view("tnrf").contains(letter)) {
    return std::string(escape);
  }
  const int kind = std::tolower(letter);
  const bool negated = kind != letter;
  const std::string members = kind == 'd'   ? "0-9"
                              : kind == 'w' ? "_0-9A-Za-z"
                              : kind == 's' ? R"(\p{Z}\x{FEFF}\t-\r)"
                                            : "";
  if (members.empty() || (in_class && negated)) return std::nullopt;
  return in_class ? members : fmt::format("[{}{}]", negated ? "^" : "", members);
}

std::optional<std::string> translate(std::string_view construct, bool in_class) {
  if (construct.size() > 1 && construct[0] == '\\') return translate_escape(construct, in_class);
  if (in_class) return construct == "[" ? "\\[" : std::string(construct);
  if (construct == "^") return "\\A";
  if (construct == "$") return "\\z";
  if (construct == ".") return R"([^\n\r\x{2028}\x{2029}])";
  constexpr std::string_view kGroups[] = {"(?:", "(?=", "(?!", "(?<=", "(?<!"};
  if (construct.size() > 1 && std::ranges::count(kGroups, construct) == 0) return std::nullopt;
  return std::string(construct);
}

}  // namespace

Regex ecma_regex(const Field& pattern) {
  std::string translated;
  bool in_class = false;
  for (std::string_view rest = pattern.text(); !rest.empty();) {
    const std::string_view construct = first_construct(rest, in_class);
    const std::optional<std::string> equivalent = translate(construct, in_class);
    if (!equivalent) {
      pattern.reject(fmt::format("the syntax {} is not supported", in_quotes(construct)));
    }
    translated += *equivalent;
    rest.remove_prefix(construct.size());
    if (construct == "[" || construct == "]") in_class = construct == "[";
  }
  return {translated, Regex::Mode::kSearch, pattern, "cannot be matched against its pattern"};
}

}  // namespace assay::schema
