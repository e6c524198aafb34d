#include "text/jinja/parser.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/expression_parser.h"

namespace assay::jinja {
namespace {

using enum Expression::Kind;
using enum Statement::Kind;

/// Jinja's grammar of tags.
class Parser : public ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  /// Parses up to the name of a tag in `ends`; without any, to the end of the template.
  Block block(std::initializer_list<std::string_view> ends) {
    const Nested nested(*this);
    Block statements;
    while (peek().kind != Lexeme::Kind::kEnd) {
      Statement statement{kPrint, line()};
      if (accept("{{")) {
        statement.expressions.push_back(tuple(&Parser::expression));
        expect("}}");
      } else if (accept("{%")) {
        if (std::ranges::any_of(ends, [this](auto end) { return at(end); })) return statements;
        tag(statement);
        expect("%}");
      } else {
        statement.expressions.push_back(literal(take().text));
      }
      statements.push_back(std::move(statement));
    }
    if (!std::empty(ends)) unexpected(fmt::format("'{}'", *std::rbegin(ends)));
    return statements;
  }

 private:
  void tag(Statement& statement) {
    if (accept("if")) return if_tag(statement);
    if (accept("for")) return for_tag(statement);
    if (accept("set")) return set_tag(statement);
    if (accept("macro")) return macro_tag(statement);
    if (accept("filter")) return capture(statement, filter(node(kCaptured, "")), "endfilter");
    // transformers marks the assistant's text with this tag, for training; it prints its body.
    if (accept("generation")) return capture(statement, node(kCaptured, ""), "endgeneration");
    if (at("break") || at("continue")) {
      if (!in_loop_) refuse("'{}' is not directly inside a loop", peek().text);
      statement.kind = take().text == "break" ? kBreak : kContinue;
      return;
    }
    if (peek().kind != Lexeme::Kind::kName) unexpected("the name of a tag");
    if (peek().text.starts_with("end") || at("else") || at("elif")) {
      refuse("'{}' does not belong to the innermost open tag", peek().text);
    }
    refuse("the tag '{}' is not supported", peek().text);
  }

  void body(Statement& statement, std::initializer_list<std::string_view> ends, bool in_loop) {
    accept(":");
    expect("%}");
    const bool outer = std::exchange(in_loop_, in_loop);
    statement.blocks.push_back(block(ends));
    in_loop_ = outer;
  }

  void capture(Statement& statement, Expression value, std::string_view end) {
    while (accept("|")) value = filter(std::move(value));
    statement.expressions.push_back(std::move(value));
    body(statement, {end}, false);
    expect(end);
  }

  void if_tag(Statement& statement) {
    statement.kind = kIf;
    do {
      statement.expressions.push_back(tuple(&Parser::disjunction));
      body(statement, {"elif", "else", "endif"}, in_loop_);
    } while (accept("elif"));
    if (accept("else")) body(statement, {"endif"}, in_loop_);
    expect("endif");
  }

  void for_tag(Statement& statement) {
    statement.kind = kFor;
    statement.expressions.push_back(target());
    expect("in");
    statement.expressions.push_back(tuple(&Parser::disjunction));
    statement.expressions.push_back(accept("if") ? expression() : literal(true));
    if (at("recursive")) refuse("a 'recursive' loop is not supported");
    body(statement, {"else", "endfor"}, true);
    if (accept("else")) body(statement, {"endfor"}, in_loop_);
    expect("endfor");
  }

  void set_tag(Statement& statement) {
    statement.kind = kSet;
    Expression assigned = target();
    if (assigned.kind == kVariable && accept(".")) {
      assigned = node(kAttribute, expect_name(), std::move(assigned));
    }
    statement.expressions.push_back(std::move(assigned));
    if (!accept("=")) return capture(statement, node(kCaptured, ""), "endset");
    statement.expressions.push_back(tuple(&Parser::expression));
  }

  void macro_tag(Statement& statement) {
    statement.kind = kMacro;
    statement.expressions.push_back(node(kVariable, expect_name()));
    expect("(");
    while (!accept(")")) {
      Expression parameter = node(kKeyword, expect_name());
      add(parameter, accept("=") ? expression() : literal({}));
      statement.expressions.push_back(std::move(parameter));
      if (!at(")")) expect(",");
    }
    body(statement, {"endmacro"}, false);
    expect("endmacro");
  }

  /// A name, or a tuple of targets.
  Expression target() {
    const Nested nested(*this);
    Expression targets = node(kTuple, "");
    do {
      if (accept("(")) {
        add(targets, target());
        expect(")");
      } else {
        add(targets, node(kVariable, expect_name()));
      }
    } while (accept(","));
    return std::move(targets.operands.size() == 1 ? targets.operands.front() : targets);
  }

  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source, std::string_view name) {
  Parser parser(lex(source, name));
  try {
    return parser.block({});
  } catch (const InputError& error) {
    refuse("{}:{}: {}", name, parser.line(), error.what());
  }
}

}  // namespace assay::jinja
