#include "quant/grid.h"

#include <algorithm>
#include <array>
#include <limits>

namespace assay {
namespace {

constexpr int kTopLevel = 15;

/// Half to even. Unlike std::nearbyint, this vectorizes on every processor.
float round_even(float value) {
  constexpr float kNoFractionBits = 0x1.8p23F;
  return (value + kNoFractionBits) - kNoFractionBits;
}

using Group = std::array<float, kGridColumns>;

float nearest_level(float value, float base, float inverse_step) {
  return round_even(std::min(std::max((value - base) * inverse_step, 0.0F), float{kTopLevel}));
}

struct Fit {
  Grid grid{};
  float squared_error = std::numeric_limits<float>::infinity();
};

/// Assigns levels on a trial grid, then moves its base to where those levels fit best.
Fit fit_base(const Group& group, int step, float trial_base) {
  const auto spacing = static_cast<float>(step);
  float sum = 0;
  float squares = 0;
#pragma omp simd reduction(+ : sum, squares)
  for (std::size_t i = 0; i < kGridColumns; ++i) {  // NOLINT(modernize-loop-convert)
    const float error =
        group[i] - trial_base - spacing * nearest_level(group[i], trial_base, 1 / spacing);
    sum += error;
    squares += error * error;
  }
  const float base =
      std::clamp(round_even(trial_base + sum / kGridColumns), 0.0F, 255 - kTopLevel * spacing);
  const float shift = base - trial_base;
  return {{static_cast<std::uint8_t>(step), static_cast<std::uint8_t>(base)},
          squares - 2 * shift * sum + kGridColumns * shift * shift};
}

/// Tries three steps near the one that spans the group, each at three offsets.
Grid fit_grid(const Group& group) {
  float low = group[0];
  float high = group[0];
#pragma omp simd reduction(min : low) reduction(max : high)
  for (std::size_t i = 0; i < kGridColumns; ++i) {  // NOLINT(modernize-loop-convert)
    low = group[i] < low ? group[i] : low;
    high = group[i] > high ? group[i] : high;
  }
  const int spanning = std::clamp(static_cast<int>((high - low) / kTopLevel + 0.25F), 2, 16);
  Fit best;
  for (int step = spanning - 1; step <= spanning + 1; ++step) {
    for (const float offset : {-0.33F, 0.0F, 0.33F}) {
      const float trial_base = (low + high) / 2 + (offset - kTopLevel / 2.0F) * step;
      const Fit fit = fit_base(group, step, trial_base);
      if (fit.squared_error < best.squared_error) best = fit;
    }
  }
  return best.grid;
}

}  // namespace

void round_to_grids(std::span<float> values, Grid* grids) {
  for (std::size_t start = 0; start < values.size(); start += kGridColumns) {
    Group group;
    for (std::size_t i = 0; i < kGridColumns; ++i) group[i] = values[start + i] + 128;
    const Grid grid = grids[start / kGridColumns] = fit_grid(group);
    for (std::size_t i = 0; i < kGridColumns; ++i) {
      values[start + i] = nearest_level(group[i], grid.base, 1.0F / grid.step) - 8;
    }
  }
}

}  // namespace assay
