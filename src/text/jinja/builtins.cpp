#include "text/jinja/builtins.h"

#include <algorithm>
#include <ctime>

#include "text/jinja/limits.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

namespace assay::jinja {
namespace {

Value range(const Arguments& arguments) {
  auto [start, stop, step] = arguments.bind({{"start"}, {"stop", None{}}, {"step", 1}});
  if (arguments.positional.size() == 1) stop = std::exchange(start, 0);
  if (step.integer() == 0) refuse("the step of a range cannot be zero");
  Values items;
  for (Value i = start.integer();
       step.integer() > 0 ? i.integer() < stop.integer() : i.integer() > stop.integer();
       i = apply_arithmetic("+", i, step)) {
    if (items.size() == kMaxRangeItems) refuse("a range has more than {} items", kMaxRangeItems);
    items.push_back(i);
  }
  return {std::move(items), SequenceKind::kRange};
}

Value dict(const Arguments& arguments) {
  if (!arguments.positional.empty()) refuse("'dict' is supported with named arguments only");
  Dict result;
  for (const auto& [name, value] : arguments.keywords) result.set(name, value);
  return result;
}

Value raise_exception(const Arguments& arguments) {
  const auto [message] = arguments.bind({{"message"}});
  refuse("{:.1000}", to_string(message));
}

Value strftime_now(const Arguments& arguments) {
  const auto [format] = arguments.bind({{"format"}});
  const std::string pattern(format.text());
  // Python fills these in itself, and differently from the C library.
  for (const char* code : {"%f", "%z", "%Z", "%:z"}) {
    if (pattern.contains(code)) refuse("'{}' in a date is not supported", code);
  }
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 1024> date{};
  const std::size_t size = std::strftime(date.data(), date.size(), pattern.c_str(), &local);
  if (size == 0 && !pattern.empty()) refuse("a date is longer than {} bytes", date.size() - 1);
  return std::string(date.data(), size);
}

}  // namespace

void Arguments::bind(std::span<const Parameter> parameters, std::span<Value> values) const {
  Budget::spend(parameters.size() * (1 + keywords.size()));
  if (positional.size() > parameters.size()) {
    refuse("'{}' is given {} arguments but supports {}", callee, positional.size(),
           parameters.size());
  }
  const auto remaining = parameters.subspan(positional.size());
  for (const auto& [name, value] : keywords) {
    if (std::ranges::find(remaining, name, &Parameter::name) == remaining.end()) {
      refuse("'{}' does not support the argument '{}', or is given it twice", callee, name);
    }
  }
  auto next = std::ranges::copy(positional, values.begin()).out;
  for (const auto& [name, fallback] : remaining) {
    const auto keyword = std::ranges::find(keywords, name, &decltype(keywords)::value_type::first);
    if (keyword == keywords.end() && !fallback) refuse("'{}' needs its '{}'", callee, name);
    *next++ = keyword == keywords.end() ? *fallback : keyword->second;
  }
}

Value find_global(std::string_view name) {
  static const Namespace kGlobals{{"dict", Value(Function(dict))},
                                  {"raise_exception", Value(Function(raise_exception))},
                                  {"range", Value(Function(range))},
                                  {"strftime_now", Value(Function(strftime_now))}};
  const auto found = kGlobals.find(name);
  return found == kGlobals.end() ? Value() : found->second;
}

}  // namespace assay::jinja
