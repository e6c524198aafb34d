#pragma once

#include <fmt/format.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace assay {

/// Equal but for the case of ASCII letters.
bool same_letters(std::string_view first, std::string_view second);

/// The `names` that `typed` is most likely a misspelling of; none if none is close.
std::vector<std::string_view> nearest_names(std::string_view typed,
                                            std::span<const std::string_view> names);

/// Ends a sentence: "; did you mean 'a' or 'b'?", or "." if there are no names.
std::string did_you_mean(std::span<const std::string_view> names);

/// Such as "1 item" or "3 items".
template <class Number>
std::string count_of(Number count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// The user's text, fit for one line of a message: cut short, with invisible characters escaped.
std::string printable(std::string_view text);
inline std::string in_quotes(std::string_view text) { return "'" + printable(text) + "'"; }

}  // namespace assay
