#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace assay::jinja {

/// A cursor over lexemes, and Jinja's grammar of expressions by recursive descent.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  /// Where a refusal points.
  int line() const { return peek().line; }

  /// Counts one level of the parser's own recursion for as long as it lives.
  class Nested {
   public:
    explicit Nested(ExpressionParser& parser);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --nesting_; }

   private:
    int& nesting_;
  };

  const Lexeme& peek() const { return lexemes_[position_]; }
  const Lexeme& take() { return lexemes_[position_++]; }

  // `text` is a name or a symbol.
  bool at(std::string_view text, std::size_t ahead = 0) const;
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string expect_name();
  [[noreturn]] void unexpected(std::string_view wanted) const;

  Expression literal(Value value) const;

  template <class... Operands>
  Expression node(Expression::Kind kind, std::string name, Operands... operands) const {
    Expression result{kind, lexemes_[position_ - 1].line, std::move(name)};
    (add(result, std::move(operands)), ...);
    return result;
  }
  static void add(Expression& parent, Expression operand);

  Expression expression();
  Expression disjunction();  // An expression without `if`.
  using Rule = Expression (ExpressionParser::*)();
  Expression tuple(Rule item);  // One item, or several with commas.
  Expression filter(Expression subject);

 private:
  Expression chain(Expression::Kind kind, std::initializer_list<std::string_view> symbols,
                   Rule operand);
  Expression conjunction();
  Expression negation();
  Expression comparison();
  std::string comparison_symbol();
  Expression sum();
  Expression concatenation();
  Expression product();
  Expression filtered();
  Expression test(Expression subject);
  Expression signed_operand();
  Expression postfix();
  Expression attribute(Expression subject);
  Expression subscript(Expression subject);
  Expression with_arguments(Expression call);
  Expression primary();
  Expression word();
  Expression collection(Expression::Kind kind, std::string_view end);

  std::vector<Lexeme> lexemes_;
  std::size_t position_ = 0;
  int nesting_ = 0;
};

}  // namespace assay::jinja
