#include "engine/draft_price.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace assay {
namespace {

// Until steps tell otherwise, reading the weights takes as long as computing this many tokens.
constexpr double kOverheadTokens = 6;

constexpr double kLowestPrice = 0.02;
constexpr double kHighestPrice = 0.9;  // Above it nothing would be drafted, and so nothing learned.

// Corrections shrink from the first to the last, which stays to follow a changing load.
constexpr double kFirstCorrection = 0.4;
constexpr double kLastCorrection = 0.05;

std::size_t size_class(int sequences, std::size_t classes) {
  return std::min<std::size_t>(std::bit_width(static_cast<unsigned>(sequences - 1)), classes - 1);
}

}  // namespace

DraftPrice::DraftPrice() {
  for (double sequences = 1; Estimate& estimate : estimates_) {
    estimate.price = std::min(sequences / (sequences + kOverheadTokens), kHighestPrice);
    sequences *= 2;
  }
}

double DraftPrice::among(int sequences) const {
  return estimates_[size_class(sequences, estimates_.size())].price;
}

void DraftPrice::observe(Load load, Seconds time) {
  const Load before = std::exchange(last_load_, load);
  const Seconds time_before = std::exchange(last_time_, time);
  if (load.has_prompts || before.has_prompts) return;
  if (load.sequences != before.sequences || load.drafted == before.drafted) return;

  auto& [price, comparisons] = estimates_[size_class(load.sequences, estimates_.size())];
  const auto cost = [&](const Load& it) { return it.sequences + price * it.drafted; };
  const bool slower_than_expected = time / cost(load) > time_before / cost(before);
  const bool too_low = slower_than_expected == (load.drafted > before.drafted);
  const double factor = 1 + std::max(kFirstCorrection / std::sqrt(++comparisons), kLastCorrection);
  price = std::clamp(too_low ? price * factor : price / factor, kLowestPrice, kHighestPrice);
}

}  // namespace assay
