#include "base/spelling.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

namespace assay {
namespace {

bool same_letter(unsigned char first, unsigned char second) {
  return std::tolower(first) == std::tolower(second);
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> costs(to.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = costs[0]++;
    for (std::size_t i = 0; i < to.size(); ++i) {
      const std::size_t replaced = diagonal + (same_letter(letter, to[i]) ? 0 : 1);
      diagonal = std::exchange(costs[i + 1], std::min({replaced, costs[i] + 1, costs[i + 1] + 1}));
    }
  }
  return costs.back();
}

}  // namespace

bool same_letters(std::string_view first, std::string_view second) {
  return std::ranges::equal(first, second, same_letter);
}

std::vector<std::string_view> nearest_names(std::string_view typed,
                                            std::span<const std::string_view> names) {
  std::size_t limit = 1 + typed.size() / 5;
  std::vector<std::string_view> nearest;
  for (const std::string_view name : names) {
    const std::size_t distance = edit_distance(typed, name);
    if (distance < limit) nearest.clear();
    if (distance <= limit) nearest.push_back(name);
    limit = std::min(limit, distance);
  }
  return nearest;
}

std::string did_you_mean(std::span<const std::string_view> names) {
  return names.empty() ? "." : fmt::format("; did you mean '{}'?", fmt::join(names, "' or '"));
}

std::string printable(std::string_view text) {
  constexpr std::size_t kMaxBytes = 80;
  const std::string escaped = fmt::format("{:?}", text.substr(0, kMaxBytes));
  return escaped.substr(1, escaped.size() - 2) + (text.size() > kMaxBytes ? "..." : "");
}

}  // namespace assay
