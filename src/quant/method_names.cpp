// From what a user types to a row of the table.

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/spelling.h"
#include "quant/method.h"

namespace assay {
namespace {

constexpr std::array<std::string_view, 3> kPlatformNames{"cpu", "cuda", "musa"};

/// A name that other tools or their past versions take, and that the table does not.
struct AbsentName {
  enum class Why { kRenamed, kDropped, kCalibrated };

  std::string_view name;
  Why why;
  std::string_view instead;
};

using enum AbsentName::Why;
constexpr AbsentName kAbsentNames[] = {
    {"no_quant", kRenamed, "none"},
    {"vllm-w8a8", kRenamed, "w8a8-vllm"},
    {"vllm-fp8w8a8", kRenamed, "fp8w8a8-vllm"},
    {"vllm-fp8w8a8-b128", kRenamed, "fp8w8a8-b128-vllm"},
    {"deepgemm-fp8w8a8-b128", kRenamed, "fp8w8a8-b128-deepgemm"},
    {"deepgemm-fp4fp8-b32", kRenamed, "fp4fp8-b32-deepgemm"},
    {"triton-fp8w8a8-block128", kRenamed, "fp8w8a8-b128-triton"},
    {"triton-fp8w8a8g128", kRenamed, "fp8w8a8g128-triton"},
    {"triton-fp8w8a8g64", kRenamed, "fp8w8a8g64-triton"},
    {"ao-w4a16-32", kDropped, "W4A16"},
    {"ao-w4a16-64", kDropped, "W4A16"},
    {"ao-w4a16-128", kDropped, "W4A16"},
    {"ao-w4a16-256", kDropped, "W4A16"},
    {"ao-w8a8", kDropped, "w8a8"},
    {"ao-w8a16", kDropped, "W8A16"},
    {"ao-fp8w8a16", kDropped, "fp8w8a8"},
    {"ao-fp6w6a16", kDropped, "fp8w8a8"},
    {"FP8", kCalibrated, "fp8w8a8-pt"},
    {"W4A16_AWQ", kCalibrated, "W4A16"},
    {"W4A8_AWQ", kCalibrated, "W4A8"},
    {"W4A16_GPTQ", kCalibrated, "W4A16"},
};

std::string explain(const AbsentName& absent) {
  if (absent.why == kRenamed) return fmt::format("is retired; write '{}'", absent.instead);
  if (absent.why == kDropped) {
    return fmt::format("is retired and has no successor; the closest method is '{}'",
                       absent.instead);
  }
  return fmt::format(
      "needs calibration, which assay does not do; give a checkpoint that is already "
      "quantized and choose none, or use '{}', which needs no data",
      absent.instead);
}

[[noreturn]] void refuse_absent(const AbsentName& absent, std::optional<Platform> platform) {
  if (!platform || parse_method(absent.instead).runs_on(*platform)) {
    refuse("'{}' {}", absent.name, explain(absent));
  }
  refuse("'{}' {}. But {} offers only {}", absent.name, explain(absent), name_of(*platform),
         method_names(platform));
}

std::vector<std::string_view> names_on(std::optional<Platform> platform) {
  std::vector<std::string_view> names;
  for (const Method& method : methods()) {
    if (platform && !method.runs_on(*platform)) continue;
    names.push_back(method.name);
    names.insert(names.end(), method.aliases.begin(), method.aliases.end());
  }
  return names;
}

/// A number type such as INT8 is no method, but points to those whose weights have that type.
std::vector<std::string_view> candidates(std::string_view name, std::optional<Platform> platform) {
  std::vector<std::string_view> by_type;
  for (const Method& method : methods()) {
    if (platform && !method.runs_on(*platform)) continue;
    if (method.layers && same_letters(name, name_of(method.layers->weights.element))) {
      by_type.push_back(method.name);
    }
  }
  return by_type.empty() ? nearest_names(name, names_on(platform)) : by_type;
}

}  // namespace

std::string_view name_of(Platform platform) { return kPlatformNames[static_cast<int>(platform)]; }

Platform parse_platform(std::string_view name) {
  for (std::size_t i = 0; i < kPlatformNames.size(); ++i) {
    if (same_letters(name, kPlatformNames[i])) return static_cast<Platform>(i);
  }
  refuse("unknown platform {}; choose from {}", in_quotes(name), fmt::join(kPlatformNames, ", "));
}

std::string method_names(std::optional<Platform> platform) {
  return fmt::to_string(fmt::join(names_on(platform), ", "));
}

const Method& parse_method(std::string_view name, std::optional<Platform> platform) {
  const auto matches = [&](std::string_view other) { return same_letters(name, other); };
  for (const Method& method : methods()) {
    if (matches(method.name) || std::ranges::any_of(method.aliases, matches)) return method;
  }
  for (const AbsentName& absent : kAbsentNames) {
    if (matches(absent.name)) refuse_absent(absent, platform);
  }
  refuse("unknown method {}{} Valid names: {}", in_quotes(name),
         did_you_mean(candidates(name, platform)), method_names(platform));
}

}  // namespace assay
