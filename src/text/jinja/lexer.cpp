#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "text/jinja/limits.h"
#include "text/jinja/strings.h"

namespace assay::jinja {
namespace {

using enum Lexeme::Kind;

constexpr auto kNotFound = std::string_view::npos;
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNameCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

bool starts_with_any(std::string_view text, std::string_view characters) {
  return !text.empty() && characters.find(text.front()) != kNotFound;
}

class Lexer {
 public:
  int line() const { return line_; }

  std::vector<Lexeme> run(std::string_view source) {
    normalize(source);
    while (!rest_.empty()) {
      text();
      if (accept("{#")) {
        comment();
      } else if (accept("{{")) {
        tag("{{", "}}");
      } else if (accept("{%")) {
        tag("{%", "%}");
      }
    }
    emit(kEnd, "");
    return std::move(lexemes_);
  }

 private:
  /// Checks the encoding, makes every line end in \n, and drops the last line's.
  void normalize(std::string_view source) {
    if (source.size() > kMaxSourceBytes) {
      refuse("the template is larger than {} MiB", kMaxSourceBytes >> 20);
    }
    while (!source.empty()) {
      if (source.starts_with("\r\n")) source.remove_prefix(1);
      const char32_t character = pop_front(source);
      source_ += encode(character == '\r' ? '\n' : character);
      if (source_.back() == '\n') ++line_;
    }
    if (source_.ends_with('\n')) source_.pop_back();
    rest_ = source_;
    line_ = 1;
  }

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    line_ += std::ranges::count(taken, '\n');
    return taken;
  }

  bool accept(std::string_view text) {
    return rest_.starts_with(text) && !take(text.size()).empty();
  }
  void skip_space() { take(rest_.size() - strip(rest_, Ends::kLeft).size()); }
  void emit(Lexeme::Kind kind, std::string_view text) {
    lexemes_.push_back({kind, std::string(text), line_});
  }

  void text() {
    std::size_t size = rest_.find('{');
    while (size != kNotFound && !starts_with_any(rest_.substr(size + 1), "{%#")) {
      size = rest_.find('{', size + 1);
    }
    std::string_view kept = rest_.substr(0, size);
    if (size != kNotFound) {
      const std::string_view sign = rest_.substr(size + 2, 1);
      if (sign == "-") {
        kept = strip(kept, Ends::kRight);
      } else if (sign != "+" && rest_[size + 1] != '{') {
        kept = without_margin(kept);
      }
    }
    if (!kept.empty()) emit(kText, kept);
    take(size);
  }

  /// lstrip_blocks: a block or comment that starts its line loses the space before it.
  std::string_view without_margin(std::string_view text) const {
    const std::size_t start = text.rfind('\n') + 1;
    const bool starts_line = start > 0 || text.data() == source_.data() || text.data()[-1] == '\n';
    const bool blank = strip(text.substr(start), Ends::kLeft).empty();
    return starts_line && blank ? text.substr(0, start) : text;
  }

  void skip_sign() {
    if (starts_with_any(rest_, "+-")) take(1);
  }

  /// Takes the end of a tag, with the space that it removes.
  bool close(std::string_view end) {
    const bool block = end != "}}";
    const std::string_view sign = rest_.substr(0, starts_with_any(rest_, block ? "+-" : "-"));
    if (!rest_.substr(sign.size()).starts_with(end)) return false;
    take(sign.size() + end.size());
    if (end != "#}") emit(kSymbol, end);
    if (sign == "-") skip_space();
    if (sign.empty() && block) accept("\n");  // trim_blocks
    return true;
  }

  void comment() {
    skip_sign();
    if (rest_.find("#}") == kNotFound) refuse("the comment is not closed with '#}}'");
    while (!close("#}")) take(1);
  }

  void tag(std::string_view start, std::string_view end) {
    emit(kSymbol, start);
    skip_sign();
    const int first_line = line_;
    int open_braces = 0;  // Within a dict, }} does not end the tag.
    for (skip_space(); open_braces > 0 || !close(end); skip_space()) {
      if (rest_.empty()) {
        line_ = first_line;
        refuse("'{}' is not closed with '{}'", start, end);
      }
      if (starts_with_any(rest_, "'\"")) {
        string();
      } else if (starts_with_any(rest_, kDigits)) {
        number();
      } else if (starts_with_any(rest_, kNameCharacters)) {
        name();
      } else {
        open_braces += int{rest_.starts_with('{')} - int{rest_.starts_with('}')};
        symbol();
      }
    }
  }

  void name() {
    const std::string_view word = take(rest_.find_first_not_of(kNameCharacters));
    // Said here, as what follows this tag need not be Jinja at all.
    if (word == "raw" && lexemes_.back().text == "{%") refuse("the tag 'raw' is not supported");
    emit(kName, word);
  }

  void symbol() {
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (accept(pair)) return emit(kSymbol, pair);
    }
    if (!starts_with_any(rest_, "+-*/%~<>=()[]{}.,:|")) {
      refuse("unexpected character '{}'", encode(pop_front(rest_)));
    }
    emit(kSymbol, take(1));
  }

  void number() {
    const bool is_index = rest_.data()[-1] == '.';  // As in `rows.0.1`.
    double ignored = 0;
    const char* end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), ignored).ptr;
    const std::size_t digits = std::min(rest_.find_first_not_of(kDigits), rest_.size());
    const bool is_float = !is_index && end > rest_.data() + digits && end[-1] != '.';
    emit(is_float ? kFloat : kInteger, take(is_float ? end - rest_.data() : digits));
  }

  void string() {
    const int first_line = line_;
    const std::string_view quote = take(1);
    std::string value;
    while (!accept(quote)) {
      if (rest_.empty()) {
        line_ = first_line;
        refuse("the string is not closed");
      }
      value += accept("\\") ? escape() : std::string(take(1));
    }
    lexemes_.push_back({kString, std::move(value), first_line});
  }

  /// What follows a backslash, by Python's rules.
  std::string escape() {
    constexpr std::string_view kLetters = "\\'\"abfnrtv";
    constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    if (starts_with_any(rest_, kLetters)) return {kMeanings[kLetters.find(take(1))]};
    if (accept("\n")) return {};
    if (accept("x")) return code_point(16, 2, 2);
    if (accept("u")) return code_point(16, 4, 4);
    if (accept("U")) return code_point(16, 8, 8);
    if (starts_with_any(rest_, "01234567")) return code_point(8, 1, 3);
    if (rest_.starts_with('N') || (!rest_.empty() && (rest_.front() & 0x80) != 0)) {
      refuse("the escape '\\{}' is not supported", encode(pop_front(rest_)));
    }
    return "\\";
  }

  std::string code_point(int base, std::size_t fewest_digits, std::size_t most_digits) {
    const std::string_view digits = rest_.substr(0, most_digits);
    std::uint32_t character = 0;
    const auto read =
        std::from_chars(digits.data(), digits.data() + digits.size(), character, base);
    if (take(read.ptr - digits.data()).size() < fewest_digits) {
      refuse("the escape needs {} digits", fewest_digits);
    }
    return encode(character);
  }

  std::string source_;
  std::string_view rest_;
  int line_ = 1;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source, std::string_view name) {
  Lexer lexer;
  try {
    return lexer.run(source);
  } catch (const InputError& error) {
    refuse("{}:{}: {}", name, lexer.line(), error.what());
  }
}

}  // namespace assay::jinja
