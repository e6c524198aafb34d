// Jinja's tests: what follows `is`.

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

namespace assay::jinja {
namespace {

bool is_defined(const Value& value) { return !value.is<Undefined>(); }
bool is_true(const Value& value) { return value.is<bool>() && value.truthy(); }
bool is_false(const Value& value) { return value.is<bool>() && !value.truthy(); }
bool is_even(const Value& value) { return value.integer() % 2 == 0; }
bool is_odd(const Value& value) { return !is_even(value); }

// Jinja's undefined value has a length, items and a call operator, so it passes these three.
bool is_callable(const Value& value) { return value.function() || value.is<Undefined>(); }
bool is_sequence(const Value& value) {
  return value.indexable() || value.dict() || value.is<String>() || value.is<Undefined>();
}
bool is_iterable(const Value& value) { return is_sequence(value) || value.sequence(); }

template <auto predicate>
bool unary(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return static_cast<bool>(std::invoke(predicate, subject));
}

template <char... symbol>
bool comparison(const Value& subject, const Arguments& arguments) {
  const auto [other] = arguments.bind({{"other"}});
  return apply_comparison(std::string{symbol...}, subject, other);
}

bool divisible_by(const Value& subject, const Arguments& arguments) {
  const auto [divisor] = arguments.bind({{"num"}});
  return !apply_arithmetic("%", subject, divisor).truthy();
}

bool same_as(const Value& subject, const Arguments& arguments) {
  const auto [other] = arguments.bind({{"other"}});
  if (other.is<None>()) return subject.is<None>();
  if (!other.is<bool>()) refuse("'sameas' is supported with true, false and none only");
  return subject.is<bool>() && subject == other;
}

}  // namespace

Test find_test(std::string_view name) {
  static const std::map<std::string_view, Test> kTests{
      {"defined", unary<is_defined>},
      {"undefined", unary<&Value::is<Undefined>>},
      {"none", unary<&Value::is<None>>},
      {"boolean", unary<&Value::is<bool>>},
      {"true", unary<is_true>},
      {"false", unary<is_false>},
      {"number", unary<&Value::is_number>},
      {"integer", unary<&Value::is<Integer>>},
      {"float", unary<&Value::is<double>>},
      {"string", unary<&Value::is<String>>},
      {"mapping", unary<&Value::dict>},
      {"sequence", unary<is_sequence>},
      {"iterable", unary<is_iterable>},
      {"callable", unary<is_callable>},
      {"even", unary<is_even>},
      {"odd", unary<is_odd>},
      {"divisibleby", divisible_by},
      {"sameas", same_as},
      {"in", comparison<'i', 'n'>},
      {"==", comparison<'=', '='>},
      {"eq", comparison<'=', '='>},
      {"equalto", comparison<'=', '='>},
      {"!=", comparison<'!', '='>},
      {"ne", comparison<'!', '='>},
      {"lt", comparison<'<'>},
      {"le", comparison<'<', '='>},
      {"gt", comparison<'>'>},
      {"ge", comparison<'>', '='>},
  };
  const auto found = kTests.find(name);
  if (found == kTests.end()) refuse("the test '{}' is not supported", name);
  return found->second;
}

}  // namespace assay::jinja
