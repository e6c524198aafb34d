#include "quant/method.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/spelling.h"

namespace assay {
namespace {

using enum Element;
using enum Platform;

constexpr std::array<std::string_view, 3> kPlatformNames{"cpu", "cuda", "musa"};

constexpr Format kPlainInt8{kInt8, kInt8};
constexpr Format kRotatedInt8{kInt8, kInt8, /*rotated=*/true};
constexpr Format kRotatedInt4{kInt4, kInt8, /*rotated=*/true};

/// A number type such as INT8 is no method, but points to those whose weights have that type.
std::vector<std::string_view> candidates(std::string_view name) {
  std::vector<std::string_view> by_type;
  std::vector<std::string_view> all;
  for (const Method& method : methods()) {
    all.push_back(method.name);
    if (method.layers && same_letters(name, name_of(method.layers->weights))) {
      by_type.push_back(method.name);
    }
  }
  return by_type.empty() ? nearest_names(name, all) : by_type;
}

}  // namespace

std::span<const Method> methods() {
  static const std::vector<Method> table{
      {"none", {}, "the checkpoint's own precision", {}, {}, {kCpu, kMusa}},
      {"w8a8", {"w8a8-vllm"}, "LightLLM's INT8: per row and per token", kPlainInt8, {}, {kCpu}},
      {"q8", {}, "8 bits, rotated; close to lossless", kRotatedInt8, kRotatedInt8, {kCpu}},
      {"q4", {}, "4.5 bits, rotated; embedding and head at 8", kRotatedInt4, kRotatedInt8, {kCpu}},
  };
  return table;
}

std::string_view name_of(Platform platform) { return kPlatformNames[static_cast<int>(platform)]; }

Platform parse_platform(std::string_view name) {
  for (std::size_t i = 0; i < kPlatformNames.size(); ++i) {
    if (same_letters(name, kPlatformNames[i])) return static_cast<Platform>(i);
  }
  refuse("unknown platform '{}'; choose from {}", name, fmt::join(kPlatformNames, ", "));
}

bool Method::runs_on(Platform platform) const {
  return std::ranges::count(platforms, platform) > 0;
}

std::string method_names(std::optional<Platform> platform) {
  std::vector<std::string_view> names;
  for (const Method& method : methods()) {
    if (platform && !method.runs_on(*platform)) continue;
    names.push_back(method.name);
    names.insert(names.end(), method.aliases.begin(), method.aliases.end());
  }
  return fmt::to_string(fmt::join(names, ", "));
}

const Method& parse_method(std::string_view name) {
  const auto matches = [&](std::string_view other) { return same_letters(name, other); };
  for (const Method& method : methods()) {
    if (matches(method.name) || std::ranges::any_of(method.aliases, matches)) return method;
  }
  const std::vector<std::string_view> meant = candidates(name);
  refuse("unknown method '{}'{} Valid names: {}", name,
         meant.empty() ? "." : fmt::format("; did you mean '{}'?", fmt::join(meant, "' or '")),
         method_names());
}

}  // namespace assay
