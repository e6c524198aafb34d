// Python's methods of strings and dicts.

#include <algorithm>

#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace assay::jinja {
namespace {

template <std::string (*convert)(std::string_view)>
Value change_case(std::string_view text, const Arguments& arguments) {
  arguments.expect_none();
  return convert(text);
}

template <Ends ends>
Value strip_ends(std::string_view text, const Arguments& arguments) {
  const auto [characters] = arguments.bind({{"chars", None{}}});
  const auto kept =
      characters.is<None>() ? strip(text, ends) : strip(text, ends, characters.text());
  Budget::spend(text.size() - kept.size());
  return kept;
}

template <Ends end>
Value has_affix(std::string_view text, const Arguments& arguments) {
  const auto [affix] = arguments.bind({{"affix"}});
  const auto matches = [&](const Value& part) {
    Budget::spend(1);
    return end == Ends::kLeft ? text.starts_with(part.text()) : text.ends_with(part.text());
  };
  if (!affix.is_sequence(SequenceKind::kTuple)) return matches(affix);
  return std::ranges::any_of(*affix.indexable(), matches);
}

/// Cuts at most `cuts` times; a negative count has no limit.
Values split_at(std::string_view text, std::string_view separator, Integer cuts) {
  if (separator.empty()) refuse("an empty separator is not supported");
  Values parts;
  for (std::size_t at = 0; cuts != 0 && (at = find(text, separator)) != std::string_view::npos;
       --cuts) {
    parts.emplace_back(text.substr(0, at));
    text.remove_prefix(at + separator.size());
  }
  parts.emplace_back(text);
  return parts;
}

Values split_words(std::string_view text, Integer cuts) {
  Budget::spend(text.size() / 4);
  Values words;
  for (; !(text = strip(text, Ends::kLeft)).empty(); --cuts) {
    std::string_view after = cuts == 0 ? std::string_view() : text;
    for (auto rest = after; !rest.empty() && !is_space(pop_front(rest));) after = rest;
    words.emplace_back(text.substr(0, text.size() - after.size()));
    text = after;
  }
  return words;
}

Value split(std::string_view text, const Arguments& arguments) {
  const auto [separator, cuts] = arguments.bind({{"sep", None{}}, {"maxsplit", -1}});
  return separator.is<None>() ? split_words(text, cuts.integer())
                              : split_at(text, separator.text(), cuts.integer());
}

Value split_lines(std::string_view text, const Arguments& arguments) {
  arguments.expect_none();
  Budget::spend(text.size() / 4);
  constexpr std::u32string_view kBreaks = U"\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029";
  Values lines;
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t size = text.size() - rest.size();
    if (rest.starts_with("\r\n")) rest.remove_prefix(1);
    if (!kBreaks.contains(pop_front(rest))) continue;
    lines.emplace_back(text.substr(0, size));
    text = rest;
  }
  if (!text.empty()) lines.emplace_back(text);
  return lines;
}

std::string join_parts(const Values& parts, std::string_view separator) {
  std::string result;
  for (const Value& part : parts) {
    if (&part != parts.data()) append(result, separator);
    append(result, part.text());
  }
  return result;
}

Value join(std::string_view separator, const Arguments& arguments) {
  const auto [parts] = arguments.bind({{"iterable"}});
  return join_parts(Items(parts).all(), separator);
}

Value replace(std::string_view text, const Arguments& arguments) {
  const auto [from, to, count] = arguments.bind({{"old"}, {"new"}, {"count", -1}});
  return join_parts(split_at(text, from.text(), count.integer()), to.text());
}

Value find_part(std::string_view text, const Arguments& arguments) {
  const auto [part] = arguments.bind({{"sub"}});
  const std::size_t at = find(text, part.text());
  return at == std::string_view::npos ? Value(-1) : count_characters(text.substr(0, at));
}

Value count_parts(std::string_view text, const Arguments& arguments) {
  const auto [part] = arguments.bind({{"sub"}});
  return split_at(text, part.text(), -1).size() - 1;
}

/// Python's str.format, for the plain field `{}`.
Value format(std::string_view text, const Arguments& arguments) {
  std::string result;
  auto next = arguments.positional.begin();
  for (std::size_t at = 0; (at = text.find_first_of("{}")) != std::string_view::npos;) {
    const std::string_view field = text.substr(at, 2);
    append(result, text.substr(0, at));
    if (field == "{{" || field == "}}") {
      append(result, field.substr(1));
    } else if (field == "{}" && next != arguments.positional.end()) {
      print(result, *next++);
    } else {
      refuse("'format' is supported with plain {{}} fields only, and an argument for each");
    }
    text.remove_prefix(at + 2);
  }
  append(result, text);
  return result;
}

template <Values (Dict::*list)() const>
Value view(const Dict& dict, const Arguments& arguments) {
  arguments.expect_none();
  return {(dict.*list)(), SequenceKind::kView};
}

Value get(const Dict& dict, const Arguments& arguments) {
  const auto [key, fallback] = arguments.bind({{"key"}, {"default", None{}}});
  const Value* found = dict.find(key);
  return found == nullptr ? fallback : *found;
}

template <class Subject>
using Methods = std::map<std::string_view, Value (*)(Subject, const Arguments&)>;

}  // namespace

Value call_method(const Value& subject, const Arguments& arguments) {
  static const Methods<std::string_view> kOfString{
      {"capitalize", change_case<capitalize>},
      {"count", count_parts},
      {"endswith", has_affix<Ends::kRight>},
      {"find", find_part},
      {"format", format},
      {"join", join},
      {"lower", change_case<lower>},
      {"lstrip", strip_ends<Ends::kLeft>},
      {"replace", replace},
      {"rstrip", strip_ends<Ends::kRight>},
      {"split", split},
      {"splitlines", split_lines},
      {"startswith", has_affix<Ends::kLeft>},
      {"strip", strip_ends<Ends::kBoth>},
      {"title", change_case<title>},
      {"upper", change_case<upper>},
  };
  static const Methods<const Dict&> kOfDict{
      {"get", get},
      {"items", view<&Dict::items>},
      {"keys", view<&Dict::keys>},
      {"values", view<&Dict::values>},
  };
  const std::string_view name = arguments.callee;
  if (subject.is_safe()) refuse("the method '{}' of a string marked 'safe' is not supported", name);
  if (subject.is<String>() && kOfString.contains(name)) {
    return kOfString.at(name)(subject.text(), arguments);
  }
  if (subject.dict() && kOfDict.contains(name)) return kOfDict.at(name)(*subject.dict(), arguments);
  refuse("the method '{}' of {} is not supported", name, subject.describe());
}

}  // namespace assay::jinja
