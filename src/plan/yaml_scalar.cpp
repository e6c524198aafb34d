#include "plan/yaml_scalar.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <regex>
#include <utility>

namespace assay::yaml {
namespace {

constexpr std::int64_t kLargest = std::int64_t{1} << 56;  // Times 60, it still fits.

constexpr std::array<std::string_view, 18> kBooleans{
    "yes",   "Yes",   "YES",   "no", "No", "NO", "true", "True", "TRUE",
    "false", "False", "FALSE", "on", "On", "ON", "off",  "Off",  "OFF"};

}  // namespace

Kind kind_of_plain(const std::string& text) {
  if (std::ranges::count(kBooleans, text) > 0) return Kind::kBoolean;
  if (text.find_first_of("0123456789+-.") != 0) return Kind::kText;

  static const std::regex kInteger(
      "[-+]?(0b[01_]+|0x[0-9a-fA-F_]+|0[0-7_]*|[1-9][0-9_]*(:[0-5]?[0-9])*)");
  if (std::regex_match(text, kInteger)) return Kind::kInteger;
  static const std::regex kFloat(
      R"(([-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)([eE][-+]\d+)?|[-+]?\d[\d_]*(:[0-5]?\d)+\.[\d_]*)"
      R"(|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))");
  if (std::regex_match(text, kFloat)) return Kind::kFloat;
  static const std::regex kDate(R"(\d{4}-\d\d-\d\d|\d{4}-\d\d?-\d\d?[Tt \t]+\d\d?:\d\d:\d\d.*)");
  return std::regex_match(text, kDate) ? Kind::kDate : Kind::kText;
}

std::int64_t integer_of(std::string_view text) {
  if (text.starts_with('-')) return -integer_of(text.substr(1));
  if (text.starts_with('+')) return integer_of(text.substr(1));

  const auto in_base = [](std::string_view written, int base) {
    std::string digits(written);
    std::erase(digits, '_');
    std::int64_t value = 0;
    const auto error =
        std::from_chars(digits.data(), digits.data() + digits.size(), value, base).ec;
    return error == std::errc::result_out_of_range ? kLargest : std::min(value, kLargest);
  };
  if (const std::size_t colon = text.rfind(':'); colon != text.npos) {
    return std::min(integer_of(text.substr(0, colon)) * 60 + in_base(text.substr(colon + 1), 10),
                    kLargest);
  }
  if (text.starts_with("0b")) return in_base(text.substr(2), 2);
  if (text.starts_with("0x")) return in_base(text.substr(2), 16);
  return in_base(text, text.starts_with('0') ? 8 : 10);
}

}  // namespace assay::yaml
