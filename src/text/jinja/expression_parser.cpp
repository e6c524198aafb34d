#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"

namespace assay::jinja {
namespace {

using enum Expression::Kind;
using enum Lexeme::Kind;

template <class Number>
Number read_number(const std::string& digits) {
  Number number{};
  if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc()) {
    refuse("the number {:.40} is out of range", digits);
  }
  return number;
}

/// `map` and the `select` family name another filter or a test in a string.
void check_forwarded_name(const Expression& filter) {
  const bool selects = filter.name.starts_with("select") || filter.name.starts_with("reject");
  const std::size_t position = filter.name.ends_with("attr") ? 2 : 1;
  if (position >= filter.operands.size()) return;
  const Expression& name = filter.operands[position];
  if (name.kind != kLiteral || !name.value.is<String>()) return;
  if (selects) find_test(name.value.text());
  if (filter.name == "map") find_filter(name.value.text());
}

}  // namespace

ExpressionParser::Nested::Nested(ExpressionParser& parser) : nesting_(parser.nesting_) {
  if (nesting_ == kMaxNesting) refuse("the template nests more than {} levels deep", kMaxNesting);
  ++nesting_;
}

bool ExpressionParser::at(std::string_view text, std::size_t ahead) const {
  const Lexeme& lexeme = lexemes_[std::min(position_ + ahead, lexemes_.size() - 1)];
  return (lexeme.kind == kName || lexeme.kind == kSymbol) && lexeme.text == text;
}

bool ExpressionParser::accept(std::string_view text) {
  if (!at(text)) return false;
  take();
  return true;
}

void ExpressionParser::expect(std::string_view text) {
  if (!accept(text)) unexpected(fmt::format("'{}'", text));
}

std::string ExpressionParser::expect_name() {
  if (peek().kind != kName) unexpected("a name");
  return take().text;
}

void ExpressionParser::unexpected(std::string_view wanted) const {
  if (peek().kind == kEnd) refuse("expected {} before the end of the template", wanted);
  refuse("expected {}, found '{:.40}'", wanted, peek().text);
}

Expression ExpressionParser::literal(Value value) const {
  return {.kind = kLiteral, .line = line(), .value = std::move(value)};
}

void ExpressionParser::add(Expression& parent, Expression operand) {
  // A long chain such as a + b + c builds a deep tree without any recursion in the parser.
  if (operand.height == kMaxDepth) refuse("an expression is more than {} levels deep", kMaxDepth);
  parent.height = std::max(parent.height, operand.height + 1);
  parent.operands.push_back(std::move(operand));
}

Expression ExpressionParser::tuple(Rule item) {
  Expression first = (this->*item)();
  if (!at(",")) return first;
  Expression items = node(kTuple, "", std::move(first));
  while (accept(",") && !at(")") && !at("}}") && !at("%}")) add(items, (this->*item)());
  return items;
}

Expression ExpressionParser::expression() {
  const Nested nested(*this);
  Expression value = disjunction();
  while (accept("if")) {
    Expression condition = disjunction();
    Expression otherwise = accept("else") ? expression() : literal({});
    value = node(kConditional, "", std::move(condition), std::move(value), std::move(otherwise));
  }
  return value;
}

Expression ExpressionParser::chain(Expression::Kind kind,
                                   std::initializer_list<std::string_view> symbols, Rule operand) {
  Expression left = (this->*operand)();
  while (std::ranges::any_of(symbols, [this](std::string_view symbol) { return at(symbol); })) {
    left = node(kind, take().text, std::move(left));
    add(left, (this->*operand)());
  }
  return left;
}

Expression ExpressionParser::disjunction() {
  return chain(kOr, {"or"}, &ExpressionParser::conjunction);
}

Expression ExpressionParser::conjunction() {
  return chain(kAnd, {"and"}, &ExpressionParser::negation);
}

Expression ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Nested nested(*this);
  return node(kNot, "", negation());
}

Expression ExpressionParser::comparison() {
  Expression result = node(kComparison, "", sum());
  for (std::string symbol; !(symbol = comparison_symbol()).empty();) {
    add(result, node(kKeyword, symbol, sum()));
  }
  return std::move(result.operands.size() == 1 ? result.operands.front() : result);
}

std::string ExpressionParser::comparison_symbol() {
  for (const char* symbol : {"==", "!=", "<", "<=", ">", ">=", "in"}) {
    if (accept(symbol)) return symbol;
  }
  return at("in", 1) && accept("not") && accept("in") ? "not in" : "";
}

Expression ExpressionParser::sum() {
  return chain(kArithmetic, {"+", "-"}, &ExpressionParser::concatenation);
}

Expression ExpressionParser::concatenation() {
  return chain(kArithmetic, {"~"}, &ExpressionParser::product);
}

Expression ExpressionParser::product() {
  return chain(kArithmetic, {"*", "/", "//", "%"}, &ExpressionParser::filtered);
}

Expression ExpressionParser::filtered() {
  Expression subject = signed_operand();
  while (at("|") || at("is")) {
    subject = take().text == "|" ? filter(std::move(subject)) : test(std::move(subject));
  }
  if (at("**")) refuse("the operator '**' is not supported");
  return subject;
}

Expression ExpressionParser::filter(Expression subject) {
  if (peek().kind == kName) find_filter(peek().text);
  Expression call = with_arguments(node(kFilter, expect_name(), std::move(subject)));
  check_forwarded_name(call);
  return call;
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = accept("not");
  if (peek().kind == kName) find_test(peek().text);
  Expression call = node(kTest, expect_name(), std::move(subject));
  // One argument needs no brackets: `x is divisibleby 3`.
  if (at("[") || at("{") || (peek().kind != kSymbol && !at("else") && !at("or") && !at("and"))) {
    add(call, postfix());
  } else {
    call = with_arguments(std::move(call));
  }
  return negated ? node(kNot, "", std::move(call)) : std::move(call);
}

Expression ExpressionParser::signed_operand() {
  if (!at("-") && !at("+")) return postfix();
  const Nested nested(*this);
  Expression result = node(kSign, take().text);
  add(result, signed_operand());
  return result;
}

Expression ExpressionParser::postfix() {
  Expression subject = primary();
  while (true) {
    if (accept(".")) {
      subject = attribute(std::move(subject));
    } else if (accept("[")) {
      subject = subscript(std::move(subject));
    } else if (at("(")) {
      std::string name = subject.name;
      subject = with_arguments(node(kCall, std::move(name), std::move(subject)));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::attribute(Expression subject) {
  if (peek().kind == kInteger) return node(kItem, "", std::move(subject), primary());
  const std::string name = expect_name();
  if (at("(")) return with_arguments(node(kMethod, name, std::move(subject)));
  return node(kAttribute, name, std::move(subject), literal(name));
}

Expression ExpressionParser::subscript(Expression subject) {
  const auto bound = [this] { return at(":") || at("]") ? literal(None{}) : expression(); };
  Expression result = node(kItem, peek().kind == kString ? peek().text : "", std::move(subject));
  add(result, at(":") ? bound() : expression());
  if (accept(":")) {
    result.kind = kSlice;
    add(result, bound());
    add(result, accept(":") ? bound() : literal(None{}));
  }
  expect("]");
  return result;
}

Expression ExpressionParser::with_arguments(Expression call) {
  if (!accept("(")) return call;
  while (!accept(")")) {
    if (at("*") || at("**")) refuse("unpacking arguments with '{}' is not supported", peek().text);
    if (at("=", 1) || call.operands.back().kind == kKeyword) {
      std::string name = expect_name();
      expect("=");
      add(call, node(kKeyword, std::move(name), expression()));
    } else {
      add(call, expression());
    }
    if (!at(")")) expect(",");
  }
  return call;
}

Expression ExpressionParser::primary() {
  if (peek().kind == kName) return word();
  if (peek().kind == kInteger) return literal(read_number<std::int64_t>(take().text));
  if (peek().kind == kFloat) return literal(read_number<double>(take().text));
  if (peek().kind == kString) {
    std::string text;
    while (peek().kind == kString) text += take().text;
    return literal(std::move(text));
  }
  if (accept("[")) return collection(kList, "]");
  if (accept("{")) return collection(kDict, "}");
  if (!accept("(")) unexpected("an expression");
  Expression inner = at(")") ? node(kTuple, "") : tuple(&ExpressionParser::expression);
  expect(")");
  return inner;
}

Expression ExpressionParser::word() {
  if (accept("true") || accept("True")) return literal(true);
  if (accept("false") || accept("False")) return literal(false);
  if (accept("none") || accept("None")) return literal(None{});
  // Jinja gives these a meaning, so they must not pass for undefined variables.
  for (const char* name : {"caller", "cycler", "joiner", "kwargs", "lipsum", "varargs"}) {
    if (at(name)) refuse("'{}' is not supported", name);
  }
  return node(kVariable, take().text);
}

Expression ExpressionParser::collection(Expression::Kind kind, std::string_view end) {
  Expression result = node(kind, "");
  while (!accept(end)) {
    add(result, expression());
    if (kind == kDict) {
      expect(":");
      add(result, expression());
    }
    if (!at(end)) expect(",");
  }
  return result;
}

}  // namespace assay::jinja
