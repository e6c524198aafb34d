#include "text/jinja/print.h"

#include <cmath>

#include "text/jinja/limits.h"
#include "text/jinja/strings.h"

namespace assay::jinja {
namespace {

std::string float_repr(double number) {
  if (std::isnan(number)) return "nan";
  // fmt picks the same digits as Python and turns to an exponent at the same sizes.
  std::string digits = fmt::format("{}", number);
  if (digits.find_first_of(".en") == std::string::npos) digits += ".0";
  return digits;
}

/// Writes `text` between quotes. `escape` spells a character, or returns nothing to leave it as is.
template <class Escape>
void write_quoted(std::string& out, std::string_view text, char quote, Escape escape) {
  std::string_view plain = text;  // Starts at what is not yet written.
  out += quote;
  Budget::spend(text.size() / 4);
  while (!text.empty()) {
    const std::size_t plain_size = plain.size() - text.size();
    const char32_t character = pop_front(text);
    const std::string escaped = character == static_cast<char32_t>(quote) ? std::string{'\\', quote}
                                : character == '\\'                       ? "\\\\"
                                : character == '\n'                       ? "\\n"
                                : character == '\r'                       ? "\\r"
                                : character == '\t'                       ? "\\t"
                                                                          : escape(character);
    if (escaped.empty()) continue;
    append(out, plain.substr(0, plain_size));
    append(out, escaped);
    plain = text;
  }
  append(out, plain);
  out += quote;
}

std::string python_escape(unsigned character) {
  if (is_printable(character)) return {};
  if (character < 0x100) return fmt::format("\\x{:02x}", character);
  if (character < 0x10000) return fmt::format("\\u{:04x}", character);
  return fmt::format("\\U{:08x}", character);
}

void write_repr(std::string& out, const Value& value) {
  if (value.is<Undefined>()) return append(out, "Undefined");
  if (!value.is<String>()) return print(out, value);
  if (value.is_safe()) refuse("printing a string marked 'safe' in a list or dict is not supported");
  const std::string_view text = value.text();
  const bool double_quotes = text.contains('\'') && !text.contains('"');
  write_quoted(out, text, double_quotes ? '"' : '\'', python_escape);
}

class JsonWriter {
 public:
  JsonWriter(std::string& out, const JsonStyle& style) : out_(out), style_(style) {}

  void write(const Value& value) {
    if (value.is<String>()) {
      write_quoted(out_, value.text(), '"', [this](char32_t c) { return escape(c); });
    } else if (value.is<None>()) {
      append(out_, "null");
    } else if (value.is<bool>()) {
      append(out_, value.truthy() ? "true" : "false");
    } else if (value.is_number() && std::isfinite(value.number())) {
      print(out_, value);
    } else if (value.is_sequence(SequenceKind::kList) || value.is_sequence(SequenceKind::kTuple)) {
      write_container("[", value.sequence()->items, "]");
    } else if (value.dict() && style_.sort_keys) {
      const auto before = [](const Value& a, const Value& b) { return std::is_lt(compare(a, b)); };
      const auto& entries = value.dict()->entries();
      write_container("{", std::map(entries.begin(), entries.end(), before), "}");
    } else if (value.dict()) {
      write_container("{", value.dict()->entries(), "}");
    } else {
      refuse("cannot write {} as JSON", value.describe());
    }
  }

 private:
  void write(const Dict::Entry& entry) {
    write(entry.first.is<String>() ? entry.first : dump_json(entry.first, style_));
    append(out_, style_.key_separator);
    write(entry.second);
  }

  void write_container(const char* open, const auto& items, const char* close) {
    append(out_, open);
    ++level_;
    for (const auto& item : items) {
      if (&item != &*items.begin()) append(out_, style_.item_separator);
      break_line();
      write(item);
    }
    --level_;
    if (!items.empty()) break_line();
    append(out_, close);
  }

  void break_line() {
    if (!style_.indent) return;
    append(out_, "\n");
    for (int i = 0; i < level_; ++i) append(out_, *style_.indent);
  }

  std::string escape(unsigned character) const {
    if (character == '\b') return "\\b";
    if (character == '\f') return "\\f";
    if (character >= ' ' && (character <= '~' || !style_.ensure_ascii)) return {};
    if (character < 0x10000) return fmt::format("\\u{:04x}", character);
    return escape(0xD800 + ((character - 0x10000) >> 10)) + escape(0xDC00 + (character & 0x3FF));
  }

  std::string& out_;
  const JsonStyle& style_;
  int level_ = 0;
};

}  // namespace

void print(std::string& out, const Value& value) {
  if (value.is<Undefined>()) return;
  if (value.is<String>()) return append(out, value.text());
  if (value.is<None>()) return append(out, "None");
  if (value.is<bool>()) return append(out, value.truthy() ? "True" : "False");
  if (value.is<Integer>()) return append(out, fmt::format("{}", value.integer()));
  if (value.is<double>()) return append(out, float_repr(value.number()));

  const char* separator = "";
  if (const auto* dict = value.dict()) {
    append(out, "{");
    for (const auto& [key, item] : dict->entries()) {
      append(out, std::exchange(separator, ", "));
      write_repr(out, key);
      append(out, ": ");
      write_repr(out, item);
    }
    return append(out, "}");
  }
  const bool list = value.is_sequence(SequenceKind::kList);
  if (!list && !value.is_sequence(SequenceKind::kTuple)) {
    refuse("printing {} is not supported", value.describe());
  }
  append(out, list ? "[" : "(");
  for (const Value& item : value.sequence()->items) {
    append(out, std::exchange(separator, ", "));
    write_repr(out, item);
  }
  append(out, list ? "]" : value.length() == 1 ? ",)" : ")");
}

std::string to_string(const Value& value) {
  std::string out;
  print(out, value);
  return out;
}

std::string dump_json(const Value& value, const JsonStyle& style) {
  std::string out;
  JsonWriter(out, style).write(value);
  return out;
}

}  // namespace assay::jinja
