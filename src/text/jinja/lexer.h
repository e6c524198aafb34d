#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace assay::jinja {

struct Lexeme {
  enum class Kind { kText, kName, kString, kInteger, kFloat, kSymbol, kEnd };

  Kind kind;
  std::string text;  // A string's is unescaped. The symbols include {{ }} {% and %}.
  int line;
};

/// Drops comments and the white space that `-`, trim_blocks and lstrip_blocks remove. The last
/// lexeme is kEnd. A refusal starts with `name` and the line.
std::vector<Lexeme> lex(std::string_view source, std::string_view name);

}  // namespace assay::jinja
