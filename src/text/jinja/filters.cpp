// Jinja's filters: what follows `|`.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>

#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace assay::jinja {
namespace {

template <auto convert>
Value unary(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return std::invoke(convert, subject);
}

// Strings and numbers.

Value as_string(const Value& subject) {
  return subject.is<String>() ? subject : to_string(subject);
}

Value mark_safe(const Value& subject) { return {to_string(subject), true}; }

Value string_method(const Value& subject, const Arguments& arguments) {
  return call_method(as_string(subject), arguments);
}

Value trim(const Value& subject, const Arguments& arguments) {
  const auto [characters] = arguments.bind({{"chars", None{}}});
  return string_method(subject, {"strip", {characters}});
}

Value replace(const Value& subject, const Arguments& arguments) {
  const auto [from, to, count] = arguments.bind({{"old"}, {"new"}, {"count", -1}});
  return call_method(to_string(subject), {"replace", {as_string(from), as_string(to), count}});
}

std::string indentation(const Value& width) {
  return to_string(width.is<String>() ? width : apply_arithmetic("*", " ", width));
}

Value indent(const Value& subject, const Arguments& arguments) {
  const auto [width, first, blank] =
      arguments.bind({{"width", 4}, {"first", false}, {"blank", false}});
  const std::string margin = indentation(width);
  const Items lines(call_method(apply_arithmetic("+", subject, "\n"), {"splitlines"}));
  std::string result;
  for (const Value& line : lines) {
    const bool is_first = &line == lines.all().data();
    if (!is_first) append(result, "\n");
    if (is_first ? first.truthy() : blank.truthy() || line.truthy()) append(result, margin);
    print(result, line);
  }
  return result;
}

/// transformers replaces Jinja's filter with json.dumps.
Value to_json(const Value& subject, const Arguments& arguments) {
  const auto [ensure_ascii, width, separators, sort_keys] = arguments.bind(
      {{"ensure_ascii", false}, {"indent", None{}}, {"separators", None{}}, {"sort_keys", false}});
  JsonStyle style{std::nullopt, ", ", ": ", ensure_ascii.truthy(), sort_keys.truthy()};
  if (!width.is<None>()) {
    style.indent = indentation(width);
    style.item_separator = ",";
  }
  if (!separators.is<None>()) {
    style.item_separator = get_item(separators, 0).text();
    style.key_separator = get_item(separators, 1).text();
  }
  return dump_json(subject, style);
}

/// A number, or a string read as one. Empty where Python finds no number.
std::optional<double> read_number(const Value& subject) {
  if (subject.is_number() || subject.is<Undefined>()) return subject.number();
  if (!subject.is<String>()) return std::nullopt;
  Budget::spend(subject.text().size());
  std::string_view text = strip(subject.text(), Ends::kBoth);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc() && end == text.data() + text.size()) return number;
  // Python also reads 1_000, 1e999 and the digits of other scripts.
  if (error == std::errc::result_out_of_range || (error == std::errc() && *end == '_') ||
      count_characters(text) != text.size()) {
    refuse("reading '{:.40}' as a number is not supported", text);
  }
  return std::nullopt;
}

Value to_float(const Value& subject, const Arguments& arguments) {
  const auto [fallback] = arguments.bind({{"default", 0.0}});
  const auto number = read_number(subject);
  return number ? *number : fallback;
}

Value to_integer(const Value& subject, const Arguments& arguments) {
  const auto [fallback] = arguments.bind({{"default", 0}});
  if (subject.is_integer()) return subject.integer();
  const auto number = read_number(subject);
  if (!number || std::isnan(*number)) return fallback;
  if (std::abs(*number) >= 0x1p53) refuse("'int' is supported below 2^53 only");
  return static_cast<std::int64_t>(*number);
}

Value or_default(const Value& subject, const Arguments& arguments) {
  const auto [fallback, if_false] = arguments.bind({{"default_value", ""}, {"boolean", false}});
  return subject.is<Undefined>() || (if_false.truthy() && !subject.truthy()) ? fallback : subject;
}

// Sequences and dicts.

Value to_list(const Value& subject) { return Items(subject).all(); }

Value first(const Value& subject) {
  const Items items(subject);
  return items.all().empty() ? Value() : items.all().front();
}

Value last(const Value& subject) {
  if (subject.is_sequence(SequenceKind::kGenerator)) refuse("a generator has no last item");
  const Items items(subject);
  return items.all().empty() ? Value() : items.all().back();
}

Value reverse(const Value& subject) {
  if (subject.is<String>()) return get_slice(subject, None{}, None{}, -1);
  const Items items(subject);
  return {Values(items.all().rbegin(), items.all().rend()),
          subject.is_sequence(SequenceKind::kGenerator) ? SequenceKind::kList
                                                        : SequenceKind::kGenerator};
}

Values entries(const Value& subject) {
  if (!subject.dict()) refuse("expected a dict, found {}", subject.describe());
  return subject.dict()->items();
}

Value dict_items(const Value& subject) {
  return {subject.is<Undefined>() ? Values() : entries(subject), SequenceKind::kGenerator};
}

/// Follows a path such as "function.name" or "content.0". None leads to the item itself.
Value follow(Value item, const Value& path) {
  Budget::spend(1);
  if (path.is<None>()) return item;
  if (!path.is<String>()) return get_item(item, path);
  for (const Value& key : Items(call_method(path, {"split", {"."}}))) {
    const bool digits =
        key.truthy() && key.text().find_first_not_of("0123456789") == key.text().npos;
    item = get_item(item, digits ? to_integer(key, {}) : key);
  }
  return item;
}

Value join(const Value& subject, const Arguments& arguments) {
  const auto [separator, path] = arguments.bind({{"d", ""}, {"attribute", None{}}});
  Values parts;
  for (const Value& item : Items(subject)) parts.push_back(as_string(follow(item, path)));
  return call_method(to_string(separator), {"join", Values(1, std::move(parts))});
}

/// The call that `map` or `select` makes: a name at `position`, then its own arguments.
Arguments forwarded(const Arguments& arguments, std::size_t position) {
  const Values& given = arguments.positional;
  if (position >= given.size()) refuse("'{}' needs more arguments", arguments.callee);
  return {given[position].text(), Values(given.begin() + position + 1, given.end()),
          arguments.keywords};
}

/// `map` and `select` take any false value, none included, for an empty sequence.
Items items_if_any(const Value& subject) { return Items(subject.truthy() ? subject : Value()); }

Value map(const Value& subject, const Arguments& arguments) {
  Values results;
  if (arguments.positional.empty()) {
    const auto [path, fallback] = arguments.bind({{"attribute"}, {"default", None{}}});
    for (const Value& item : items_if_any(subject)) {
      const Value found = follow(item, path);
      results.push_back(found.is<Undefined>() && !fallback.is<None>() ? fallback : found);
    }
  } else {
    const Arguments filter = forwarded(arguments, 0);
    if (filter.callee == "map") refuse("'map' of 'map' is not supported");  // Unbounded recursion.
    for (const Value& item : items_if_any(subject)) results.push_back(call_filter(item, filter));
  }
  return {std::move(results), SequenceKind::kGenerator};
}

template <bool wanted, bool by_attribute>
Value select(const Value& subject, const Arguments& arguments) {
  if (by_attribute && arguments.positional.empty()) refuse("'{}' needs a name", arguments.callee);
  const Value path = by_attribute ? arguments.positional.front() : None{};
  const std::size_t test_position = by_attribute ? 1 : 0;
  std::optional<Arguments> test;
  if (arguments.positional.size() > test_position) test = forwarded(arguments, test_position);
  Values kept;
  for (const Value& item : items_if_any(subject)) {
    const Value tested = follow(item, path);
    if (wanted == (test ? find_test(test->callee)(tested, *test) : tested.truthy())) {
      kept.push_back(item);
    }
  }
  return {std::move(kept), SequenceKind::kGenerator};
}

Value sort_key(const Value& item, const Value& path, const Value& case_sensitive) {
  const Value key = follow(item, path);
  return key.is<String>() && !case_sensitive.truthy() ? lower(key.text()) : key;
}

Values sorted(const Values& items, const Value& path, const Value& case_sensitive,
              bool descending) {
  // Equal keys stay in order of insertion, and need no order of their own: [none, none] sorts.
  const auto before = [=](const Value& a, const Value& b) {
    return a != b && apply_comparison(descending ? ">" : "<", a, b);
  };
  std::multimap<Value, Value, decltype(before)> by_key(before);
  for (const Value& item : items) by_key.emplace(sort_key(item, path, case_sensitive), item);
  Values result;
  for (const auto& [key, item] : by_key) result.push_back(item);
  return result;
}

Value sort(const Value& subject, const Arguments& arguments) {
  const auto [descending, case_sensitive, path] =
      arguments.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", None{}}});
  if (path.is<String>() && apply_comparison("in", ",", path)) {
    refuse("sorting by several attributes is not supported");
  }
  return sorted(Items(subject).all(), path, case_sensitive, descending.truthy());
}

Value sort_dict(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, by, descending] =
      arguments.bind({{"case_sensitive", false}, {"by", "key"}, {"reverse", false}});
  if (by != "key" && by != "value") refuse("'dictsort' sorts by 'key' or 'value'");
  return sorted(entries(subject), by == "key" ? 0 : 1, case_sensitive, descending.truthy());
}

template <bool largest>
Value extreme(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, path] =
      arguments.bind({{"case_sensitive", false}, {"attribute", None{}}});
  return first(sorted(Items(subject).all(), path, case_sensitive, largest));
}

Value unique(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, path] =
      arguments.bind({{"case_sensitive", false}, {"attribute", None{}}});
  Dict seen;
  for (const Value& item : Items(subject)) {
    const Value key = sort_key(item, path, case_sensitive);
    if (seen.find(key) == nullptr) seen.set(key, item);
  }
  return {seen.values(), SequenceKind::kGenerator};
}

}  // namespace

Filter find_filter(std::string_view name) {
  static const std::map<std::string_view, Filter> kFilters{
      {"capitalize", string_method},
      {"count", unary<&Value::length>},
      {"d", or_default},
      {"default", or_default},
      {"dictsort", sort_dict},
      {"first", unary<first>},
      {"float", to_float},
      {"indent", indent},
      {"int", to_integer},
      {"items", unary<dict_items>},
      {"join", join},
      {"last", unary<last>},
      {"length", unary<&Value::length>},
      {"list", unary<to_list>},
      {"lower", string_method},
      {"map", map},
      {"max", extreme<true>},
      {"min", extreme<false>},
      {"reject", select<false, false>},
      {"rejectattr", select<false, true>},
      {"replace", replace},
      {"reverse", unary<reverse>},
      {"safe", unary<mark_safe>},
      {"select", select<true, false>},
      {"selectattr", select<true, true>},
      {"sort", sort},
      {"string", unary<as_string>},
      {"tojson", to_json},
      {"trim", trim},
      {"unique", unique},
      {"upper", string_method},
  };
  const auto found = kFilters.find(name);
  if (found == kFilters.end()) refuse("the filter '{}' is not supported", name);
  return found->second;
}

Value call_filter(const Value& subject, const Arguments& arguments) {
  Budget::spend(1);
  return find_filter(arguments.callee)(subject, arguments);
}

}  // namespace assay::jinja
