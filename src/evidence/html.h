#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace assay {

/// Markup. A string becomes part of it only by being escaped, so a model's text stays text.
class Html {
 public:
  Html() = default;

  /// `markup` is a literal. Arguments that are neither Html nor numbers are escaped.
  template <class... Args>
  explicit Html(
      fmt::format_string<std::conditional_t<std::is_arithmetic_v<Args>, Args, std::string>...>
          markup,
      const Args&... args)
      : text_(fmt::format(markup, safe(args)...)) {}

  Html& operator+=(const Html& more) {
    text_ += more.text_;
    return *this;
  }

  bool empty() const { return text_.empty(); }
  const std::string& text() const { return text_; }

 private:
  static std::string safe(const Html& html) { return html.text_; }

  template <class Number>
    requires std::is_arithmetic_v<Number>
  static Number safe(Number number) {
    return number;
  }

  static std::string safe(std::string_view text) {
    std::string escaped;
    for (const char letter : text) {
      const bool special = std::string_view("<>&\"'").contains(letter);
      escaped += special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
    }
    return escaped;
  }

  std::string text_;
};

}  // namespace assay
