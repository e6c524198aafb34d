#include "text/jinja/template.h"

#include <deque>

#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"
#include "text/jinja/operators.h"
#include "text/jinja/parser.h"
#include "text/jinja/print.h"

namespace assay::jinja {
namespace {

using enum Expression::Kind;
using enum Statement::Kind;

/// The variables set by the template, a macro call, a captured block or one turn of a loop.
struct Scope : std::enable_shared_from_this<Scope> {
  explicit Scope(const Scope* outer) : parent(outer) {}

  const Scope* parent;
  std::map<std::string_view, Value> variables;
};

std::shared_ptr<Scope> inside(const Scope& outer) { return std::make_shared<Scope>(&outer); }

enum class Flow { kOnward, kLeaveLoop, kNextTurn };

/// One rendering: a walk over the syntax tree.
class Interpreter {
 public:
  explicit Interpreter(const Namespace& variables) : variables_(variables) {}

  /// After a refusal, the line that was running.
  int line() const { return line_; }

  std::string run(const Block& body) {
    const auto scope = std::make_shared<Scope>(nullptr);
    scope->variables["namespace"] =
        Value(Function([this](const Arguments& arguments) { return make_namespace(arguments); }));
    return capture(body, *scope);
  }

 private:
  /// Takes one step of the walk at `line`. An exception leaves line_ where it was thrown.
  template <class Action>
  auto step(int line, Action action) {
    const int outer_line = std::exchange(line_, line);
    Budget::spend(1);
    if (++depth_ > kMaxDepth) refuse("the template recurses more than {} levels deep", kMaxDepth);
    auto result = action();
    --depth_;
    line_ = outer_line;
    return result;
  }

  std::string capture(const Block& block, Scope& scope) {
    std::string out;
    execute(block, scope, out);
    return out;
  }

  Flow execute(const Block& block, Scope& scope, std::string& out) {
    for (const Statement& statement : block) {
      const Flow flow = step(statement.line, [&] { return execute(statement, scope, out); });
      if (flow != Flow::kOnward) return flow;
    }
    return Flow::kOnward;
  }

  Flow execute(const Statement& statement, Scope& scope, std::string& out) {
    switch (statement.kind) {
      case kPrint:
        print(out, value_of(statement, scope));
        break;
      case kSet:
        assign(statement.expressions.front(), value_of(statement, scope), scope);
        break;
      case kMacro:
        define_macro(statement, scope);
        break;
      case kIf:
        return branch(statement, scope, out);
      case kFor:
        return repeat(statement, scope, out);
      case kBreak:
        return Flow::kLeaveLoop;
      case kContinue:
        return Flow::kNextTurn;
    }
    return Flow::kOnward;
  }

  Value value_of(const Statement& statement, const Scope& scope) {
    if (statement.blocks.empty()) return evaluate(statement.expressions.back(), scope);
    const auto inner = inside(scope);
    captured_ = capture(statement.blocks.front(), *inner);
    return evaluate(statement.expressions.back(), *inner);
  }

  Flow branch(const Statement& statement, Scope& scope, std::string& out) {
    const auto& conditions = statement.expressions;
    for (std::size_t i = 0; i < statement.blocks.size(); ++i) {
      if (i == conditions.size() || evaluate(conditions[i], scope).truthy()) {
        return execute(statement.blocks[i], scope, out);
      }
    }
    return Flow::kOnward;
  }

  Flow repeat(const Statement& statement, const Scope& scope, std::string& out) {
    const auto turn_with = [&](const Value& item) {
      auto turn = inside(scope);
      assign(statement.expressions[0], item, *turn);
      return turn;
    };
    const Items items(evaluate(statement.expressions[1], scope));
    auto next = items.begin();
    const auto loop = std::make_shared<Loop>([&]() -> std::optional<Value> {
      while (next != items.end()) {
        const Value& item = *next++;
        if (evaluate(statement.expressions[2], *turn_with(item)).truthy()) return item;
      }
      return std::nullopt;
    });
    bool finished_a_turn = false;  // In Jinja, a turn cut short does not keep `else` from running.
    while (const auto item = loop->next()) {
      const auto turn = turn_with(*item);
      turn->variables["loop"] = Value(std::weak_ptr(loop));
      const Flow flow = execute(statement.blocks[0], *turn, out);
      if (flow == Flow::kLeaveLoop) break;
      finished_a_turn |= flow == Flow::kOnward;
    }
    if (finished_a_turn || statement.blocks.size() == 1) return Flow::kOnward;
    return execute(statement.blocks[1], *inside(scope), out);
  }

  void assign(const Expression& target, const Value& value, Scope& scope) {
    Budget::allocate(sizeof(Value));
    if (target.kind == kVariable) {
      scope.variables[target.name] = value;
    } else if (target.kind == kAttribute) {
      const Value owner = evaluate(target.operands.front(), scope);
      if (!owner.is<Namespace*>()) refuse("cannot set an attribute of {}", owner.describe());
      Budget::allocate(target.name.size());
      (**owner.get<Namespace*>())[target.name] = value;
    } else {
      const Items items(value);
      if (items.all().size() != target.operands.size()) {
        refuse("cannot unpack {} items into {} names", items.all().size(), target.operands.size());
      }
      auto item = items.begin();
      for (const Expression& part : target.operands) assign(part, *item++, scope);
    }
  }

  void define_macro(const Statement& macro, Scope& scope) {
    Budget::allocate(sizeof(Scope));
    // The scope holds the macro, so the macro must not hold the scope.
    scope.variables[macro.expressions.front().name] =
        Value(Function([this, &macro, home = scope.weak_from_this()](const Arguments& arguments) {
          if (home.expired()) refuse("calling a macro after its scope has ended is not supported");
          return call_macro(macro, *inside(*home.lock()), arguments);
        }));
  }

  Value call_macro(const Statement& macro, Scope& scope, const Arguments& arguments) {
    static const Value kNotGiven{Function()};
    const auto declared = std::span(macro.expressions).subspan(1);
    std::vector<Parameter> parameters;
    for (const Expression& parameter : declared) parameters.push_back({parameter.name, kNotGiven});
    Values values(declared.size());
    arguments.bind(parameters, values);
    const auto given = [&](std::size_t i) { return values[i].function() != kNotGiven.function(); };
    for (std::size_t i = 0; i < declared.size(); ++i) {
      scope.variables[declared[i].name] = given(i) ? values[i] : Value();
    }
    // A default is evaluated at each call, and sees the other parameters.
    for (std::size_t i = 0; i < declared.size(); ++i) {
      if (!given(i)) scope.variables[declared[i].name] = evaluate(declared[i], scope);
    }
    return capture(macro.blocks.front(), scope);
  }

  Value make_namespace(const Arguments& arguments) {
    const auto [initial] = Arguments{"namespace", arguments.positional}.bind({{"dict", Dict()}});
    if (!initial.dict()) refuse("cannot make a namespace from {}", initial.describe());
    Budget::allocate(sizeof(Namespace));
    Namespace& members = namespaces_.emplace_back();
    const auto set = [&](std::string_view name, const Value& value) {
      Budget::allocate(2 * sizeof(Namespace::value_type) + name.size());
      members[std::string(name)] = value;
    };
    for (const auto& [name, value] : initial.dict()->entries()) set(name.text(), value);
    for (const auto& [name, value] : arguments.keywords) set(name, value);
    return Value(&members);
  }

  Value look_up(std::string_view name, const Scope& innermost) const {
    for (const Scope* scope = &innermost; scope != nullptr; scope = scope->parent) {
      Budget::spend(1);
      const auto found = scope->variables.find(name);
      if (found != scope->variables.end()) return found->second;
    }
    const auto given = variables_.find(name);
    return given == variables_.end() ? find_global(name) : given->second;
  }

  Value evaluate(const Expression& expression, const Scope& scope) {
    Budget::scan(expression.name.size());
    Value value = step(expression.line, [&] { return compute(expression, scope); });
    // The first expression to come up empty names the culprit in any later refusal.
    const auto* undefined = value.get<Undefined>();
    if (undefined != nullptr && undefined->name.empty()) value = Undefined{expression.name};
    return value;
  }

  Value compute(const Expression& expression, const Scope& scope) {
    const auto operand = [&](std::size_t i) { return evaluate(expression.operands[i], scope); };
    switch (expression.kind) {
      case kLiteral:
        return expression.value;
      case kVariable:
        return look_up(expression.name, scope);
      case kCaptured:
        return std::exchange(captured_, {});
      case kKeyword:
        return operand(0);
      case kNot:
        return !operand(0).truthy();
      case kSign:
        return apply_arithmetic("*", expression.name == "-" ? -1 : 1, as_number(operand(0)));
      case kAnd:
      case kOr: {
        const Value left = operand(0);
        return left.truthy() == (expression.kind == kOr) ? left : operand(1);
      }
      case kConditional:
        return operand(operand(0).truthy() ? 1 : 2);
      case kComparison:
        return compare_in_turn(expression, scope);
      case kCall:
      case kMethod:
      case kFilter:
      case kTest:
        return call(expression, scope);
      default:
        return combine(expression, scope);
    }
  }

  static Value as_number(const Value& value) { return value.is_integer() ? value : value.number(); }

  /// The kinds of expression that need all their operands.
  Value combine(const Expression& expression, const Scope& scope) {
    Values values;
    values.reserve(expression.operands.size());
    for (const Expression& operand : expression.operands)
      values.push_back(evaluate(operand, scope));
    switch (expression.kind) {
      case kAttribute:
        return get_attribute(values[0], values[1]);
      case kItem:
        return get_item(values[0], values[1]);
      case kSlice:
        return get_slice(values[0], values[1], values[2], values[3]);
      case kArithmetic:
        return apply_arithmetic(expression.name, values[0], values[1]);
      case kDict: {
        Dict dict;
        for (std::size_t i = 0; i < values.size(); i += 2) dict.set(values[i], values[i + 1]);
        return dict;
      }
      default:
        return {std::move(values),
                expression.kind == kTuple ? SequenceKind::kTuple : SequenceKind::kList};
    }
  }

  bool compare_in_turn(const Expression& chain, const Scope& scope) {
    Value left = evaluate(chain.operands.front(), scope);
    for (const Expression& link : std::span(chain.operands).subspan(1)) {
      Value right = evaluate(link.operands.front(), scope);
      if (!apply_comparison(link.name, left, right)) return false;
      left = std::move(right);
    }
    return true;
  }

  Value call(const Expression& expression, const Scope& scope) {
    const Value subject = evaluate(expression.operands.front(), scope);
    Arguments arguments{expression.name};
    for (const Expression& argument : std::span(expression.operands).subspan(1)) {
      if (argument.kind == kKeyword) {
        arguments.keywords.emplace_back(argument.name, evaluate(argument, scope));
      } else {
        arguments.positional.push_back(evaluate(argument, scope));
      }
    }
    if (expression.kind == kMethod) return call_method(subject, arguments);
    if (expression.kind == kFilter) return call_filter(subject, arguments);
    if (expression.kind == kTest) return find_test(expression.name)(subject, arguments);
    if (!subject.function()) refuse("cannot call {}", subject.describe());
    return (*subject.function())(arguments);
  }

  const Namespace& variables_;
  Budget budget_;
  std::deque<Namespace> namespaces_;
  std::string captured_;
  int line_ = 1;
  int depth_ = 0;
};

}  // namespace

Template::Template(std::string_view source, std::string name)
    : name_(std::move(name)), body_(parse(source, name_)) {}

std::string Template::render(const Namespace& variables) const {
  Interpreter interpreter(variables);
  try {
    return interpreter.run(body_);
  } catch (const InputError& error) {
    refuse("{}:{}: {}", name_, interpreter.line(), error.what());
  }
}

}  // namespace assay::jinja
