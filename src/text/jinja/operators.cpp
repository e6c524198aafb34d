#include "text/jinja/operators.h"

#include <algorithm>
#include <cstdint>
#include <set>

#include "text/jinja/limits.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace assay::jinja {
namespace {

Value integer_arithmetic(std::string_view symbol, Integer left, Integer right) {
  // Operands of 64 bits cannot overflow the 128 that hold the result.
  if (std::max(left, right) > INT64_MAX || std::min(left, right) < INT64_MIN) {
    refuse("arithmetic on integers of more than 64 bits is not supported");
  }
  if (symbol == "+") return left + right;
  if (symbol == "-") return left - right;
  if (symbol == "*") return left * right;
  if (right == 0) refuse("division by zero");
  const Integer remainder = (left % right + right) % right;  // Python rounds down, not to zero.
  return symbol == "%" ? remainder : (left - remainder) / right;
}

Value float_arithmetic(std::string_view symbol, double left, double right) {
  if (symbol == "+") return left + right;
  if (symbol == "-") return left - right;
  if (symbol == "*") return left * right;
  if (symbol != "/") refuse("'{}' on a float is not supported", symbol);
  if (right == 0) refuse("division by zero");
  return left / right;
}

std::string escape_html(std::string_view text) {
  static const std::map<char, std::string_view> kEntities{
      {'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'"', "&#34;"}, {'\'', "&#39;"}};
  std::string result;
  for (const char& byte : text) {
    const auto entity = kEntities.find(byte);
    append(result, entity == kEntities.end() ? std::string_view(&byte, 1) : entity->second);
  }
  return result;
}

Value concatenate(const Value& left, const Value& right, bool safe) {
  std::string result;
  for (const Value* side : {&left, &right}) {
    print(result, safe && !side->is_safe() ? escape_html(side->text()) : *side);
  }
  return {std::move(result), safe};
}

bool is_list_or_tuple(const Value& value) {
  return value.is_sequence(SequenceKind::kList) || value.is_sequence(SequenceKind::kTuple);
}

Value repeat(const Value& subject, Integer count) {
  if (subject.is<String>()) {
    std::string result;
    for (Integer i = 0; i < count; ++i) append(result, subject.text());
    return {std::move(result), subject.is_safe()};
  }
  const Values& items = *subject.indexable();
  Values result;
  for (Integer i = 0; i < count; ++i) {
    Budget::allocate(2 * items.size() * sizeof(Value));  // A growing vector has room to spare.
    result.insert(result.end(), items.begin(), items.end());
  }
  return {std::move(result), subject.sequence()->kind};
}

bool contains(const Value& container, const Value& item) {
  if (container.is<String>()) return find(container.text(), item.text()) != std::string::npos;
  if (container.dict()) return container.dict()->find(item) != nullptr;
  return std::ranges::any_of(Items(container), [&](const Value& other) { return other == item; });
}

/// What Python itself has under `name`. Templates meet these by accident, as in `schema.items`.
std::optional<Value> python_attribute(const Value& subject, std::string_view name) {
  using Names = std::set<std::string_view>;
  static const Names kDictMethods{"copy", "fromkeys", "get", "items", "keys", "values"};
  static const Names kHiddenBySandbox{"clear", "pop", "popitem", "setdefault", "update"};
  static const Names kListMethods{"copy", "count", "index"};
  static const Names kStringMethods{"capitalize", "center",  "count",      "encode", "endswith",
                                    "find",       "format",  "index",      "join",   "lower",
                                    "lstrip",     "replace", "rsplit",     "rstrip", "split",
                                    "splitlines", "strip",   "startswith", "title",  "upper"};
  if (subject.dict() && kHiddenBySandbox.contains(name)) return Value();
  if ((subject.dict() && kDictMethods.contains(name)) ||
      (subject.is_sequence(SequenceKind::kList) && kListMethods.contains(name)) ||
      (subject.is<String>() && kStringMethods.contains(name))) {
    return Value(Function([](const Arguments&) -> Value {
      refuse("calling a method apart from its object is not supported");
    }));
  }
  return std::nullopt;
}

/// The item, if there is one, of a value that is looked up by name.
std::optional<Value> member(const Value& subject, const Value& key) {
  if (subject.is<Undefined>()) refuse("cannot look inside {}", subject.describe());
  if (const auto* dict = subject.dict()) {
    if (const Value* found = dict->find(key)) return *found;
  } else if (const auto* members = subject.get<Namespace*>()) {
    const auto found = (*members)->find(key.text());
    if (found != (*members)->end()) return found->second;
  } else if (const auto* handle = subject.get<std::weak_ptr<Loop>>()) {
    const auto loop = handle->lock();
    if (!loop) refuse("using 'loop' after its end is not supported");
    return loop->attribute(key.text());
  }
  return std::nullopt;
}

/// The characters of a string, for cutting by position.
std::u32string decode(const Value& string) {
  if (string.is_safe()) refuse("cutting a string marked 'safe' is not supported");
  std::string_view rest = string.text();
  Budget::allocate(rest.size() * sizeof(char32_t));
  std::u32string characters;
  while (!rest.empty()) characters += pop_front(rest);
  return characters;
}

template <class Container>
Container slice(const Container& all, const Value& start, const Value& stop, const Value& step) {
  const Integer size = all.size();
  const Integer stride = step.is<None>() ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) refuse("the step of a slice cannot be zero");
  const Integer low = stride > 0 ? 0 : -1;
  const Integer high = size + low;
  const auto position = [&](const Value& bound, Integer omitted) {
    if (bound.is<None>()) return omitted;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? size : 0), low, high);
  };
  const Integer end = position(stop, stride > 0 ? high : low);
  Container result;
  for (Integer i = position(start, stride > 0 ? low : high); (end - i) * stride > 0; i += stride) {
    result.push_back(all[i]);
  }
  return result;
}

}  // namespace

Value apply_arithmetic(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "~") return concatenate(left, right, false);
  if (left.is_integer() && right.is_integer() && symbol != "/") {
    return integer_arithmetic(symbol, left.integer(), right.integer());
  }
  if (left.is_number() && right.is_number()) {
    return float_arithmetic(symbol, left.number(), right.number());
  }
  if (symbol == "+" && left.is<String>() && right.is<String>()) {
    return concatenate(left, right, left.is_safe() || right.is_safe());
  }
  if (symbol == "+" && is_list_or_tuple(left) && right.is_sequence(left.sequence()->kind)) {
    Values items = *left.indexable();
    items.insert(items.end(), right.indexable()->begin(), right.indexable()->end());
    return {std::move(items), left.sequence()->kind};
  }
  if (symbol == "*") {
    const auto& [subject, count] =
        left.is_integer() ? std::tie(right, left) : std::tie(left, right);
    if (subject.is<String>() || is_list_or_tuple(subject)) return repeat(subject, count.integer());
  }
  if (symbol == "%" && left.is<String>()) refuse("formatting with '%' is not supported");
  refuse("cannot apply '{}' to {} and {}", symbol, left.describe(), right.describe());
}

bool apply_comparison(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==") return left == right;
  if (symbol == "!=") return left != right;
  if (symbol == "in") return contains(right, left);
  if (symbol == "not in") return !contains(right, left);
  const auto order = compare(left, right);
  if (symbol == "<") return std::is_lt(order);
  if (symbol == "<=") return std::is_lteq(order);
  return symbol == ">" ? std::is_gt(order) : std::is_gteq(order);
}

Value get_attribute(const Value& subject, const Value& name) {
  if (auto method = python_attribute(subject, name.text())) return *method;
  return member(subject, name).value_or(Value());
}

Value get_item(const Value& subject, const Value& key) {
  if (key.is_integer() && (subject.indexable() || subject.is<String>())) {
    const Integer size = subject.length();
    const Integer index = key.integer() + (key.integer() < 0 ? size : 0);
    if (index < 0 || index >= size) return {};
    return subject.is<String>() ? encode(decode(subject)[index]) : (*subject.indexable())[index];
  }
  if (auto found = member(subject, key)) return *found;
  return key.is<String>() ? python_attribute(subject, key.text()).value_or(Value()) : Value();
}

Value get_slice(const Value& subject, const Value& start, const Value& stop, const Value& step) {
  if (const auto* items = subject.indexable()) {
    return {slice(*items, start, stop, step), subject.sequence()->kind};
  }
  if (!subject.is<String>()) refuse("cannot slice {}", subject.describe());
  std::string result;
  for (const char32_t character : slice(decode(subject), start, stop, step)) {
    result += encode(character);
  }
  return result;
}

}  // namespace assay::jinja
