#pragma once

#include <string>
#include <vector>

#include "text/jinja/value.h"

namespace assay::jinja {

struct Expression {
  // What the operands of each kind are.
  enum class Kind {
    kLiteral,
    kVariable,
    kList,         // items...
    kTuple,        // items...
    kDict,         // key, value, key, value...
    kAttribute,    // subject, name
    kItem,         // subject, key
    kSlice,        // subject, start, stop, step
    kCall,         // function, arguments...
    kMethod,       // subject, arguments...
    kFilter,       // subject, arguments...
    kTest,         // subject, arguments...
    kKeyword,      // value: a named argument
    kArithmetic,   // left, right
    kComparison,   // first, then a kKeyword with each symbol and its operand: a < b <= c
    kSign,         // operand
    kNot,          // operand
    kAnd,          // left, right
    kOr,           // left, right
    kConditional,  // condition, value if true, value if false
    kCaptured,     // The text that the body of a `set` or `filter` block wrote.
  };

  Kind kind = Kind::kLiteral;
  int line = 0;
  std::string name;  // Of the variable, attribute, filter and so on; or the operator's symbol.
  std::vector<Expression> operands;
  Value value;  // A literal's.
  int height = 1;
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  // What the expressions and blocks of each kind are.
  enum class Kind {
    kPrint,  // value; with a body, a `filter` or `generation` block
    kSet,    // target, value; with a body, a `set` block
    kIf,     // conditions...; a block for each, then perhaps one for `else`
    kFor,    // target, iterable, condition; the body and the `else` block
    kMacro,  // name, then a kKeyword with the default of each parameter; the body
    kBreak,
    kContinue,
  };

  Kind kind;
  int line;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
};

}  // namespace assay::jinja
