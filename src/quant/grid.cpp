#include "quant/grid.h"

#include <algorithm>
#include <array>
#include <limits>

#include "quant/vectorized.h"

namespace assay {
namespace {

constexpr float kTopLevel = 15;

/// Groups are fitted side by side, one in each vector lane, so no sum crosses lanes.
constexpr std::size_t kLanes = 16;
using Lanes = std::array<float, kLanes>;
using Groups = std::array<Lanes, kGridColumns>;

/// Half to even. Unlike std::nearbyint, this vectorizes on every processor.
float round_even(float value) {
  constexpr float kNoFractionBits = 0x1.8p23F;
  return (value + kNoFractionBits) - kNoFractionBits;
}

/// Unlike std::clamp, this leaves no branch.
float within(float value, float low, float high) { return std::min(std::max(value, low), high); }

float nearest_level(float value, float base, float inverse_step) {
  return round_even(within((value - base) * inverse_step, 0, kTopLevel));
}

struct Fit {
  float base;
  float squared_error;
};

/// Assigns levels on a trial grid, then moves its base to where those levels fit best.
Fit fit_base(const Groups& groups, std::size_t lane, float step, float trial_base) {
  std::array<float, 4> sums{};  // Several, so that additions need not wait for each other.
  std::array<float, 4> squares{};
#pragma GCC unroll 32  // The loop over lanes vectorizes only if it is the innermost.
  for (std::size_t i = 0; i < kGridColumns; ++i) {
    const float value = groups[i][lane];
    const float error = value - trial_base - step * nearest_level(value, trial_base, 1 / step);
    sums[i % 4] += error;
    squares[i % 4] += error * error;
  }
  const auto total = [](const auto& parts) { return parts[0] + parts[1] + parts[2] + parts[3]; };
  const float sum = total(sums);
  const float base = within(round_even(trial_base + sum / kGridColumns), 0, 255 - kTopLevel * step);
  const float shift = base - trial_base;
  return {base, total(squares) - 2 * shift * sum + kGridColumns * shift * shift};
}

/// Tries three steps near the one that spans a group, each at three offsets.
std::array<Grid, kLanes> fit_grids(const Groups& groups) {
  Lanes low = groups[0];
  Lanes high = groups[0];
  for (const Lanes& values : groups) {
#pragma omp simd
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      low[lane] = std::min(low[lane], values[lane]);
      high[lane] = std::max(high[lane], values[lane]);
    }
  }
  Lanes steps{};
  Lanes bases{};
  Lanes errors;
  errors.fill(std::numeric_limits<float>::infinity());
  for (const float change : {-1.0F, 0.0F, 1.0F}) {
    for (const float offset : {-0.33F, 0.0F, 0.33F}) {
      for (std::size_t lane = 0; lane < kLanes; ++lane) {
        const int spanning = static_cast<int>((high[lane] - low[lane]) / kTopLevel + 0.25F);
        const float step = within(spanning, 2, 16) + change;
        const float middle = (low[lane] + high[lane]) / 2;
        const Fit fit = fit_base(groups, lane, step, middle + (offset - kTopLevel / 2) * step);
        const bool better = fit.squared_error < errors[lane];
        steps[lane] = better ? step : steps[lane];
        bases[lane] = better ? fit.base : bases[lane];
        errors[lane] = std::min(errors[lane], fit.squared_error);
      }
    }
  }
  std::array<Grid, kLanes> grids;
  for (std::size_t lane = 0; lane < kLanes; ++lane) {
    grids[lane] = {static_cast<std::uint8_t>(steps[lane]), static_cast<std::uint8_t>(bases[lane])};
  }
  return grids;
}

}  // namespace

ASSAY_VECTORIZED void round_to_grids(std::span<float> values, Grid* grids) {
  for (float& value : values) value += 128;
  const std::size_t count = values.size() / kGridColumns;
  alignas(sizeof(Lanes)) Groups groups{};
  for (std::size_t first = 0; first < count; first += kLanes) {
    const std::size_t lanes = std::min(kLanes, count - first);
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      const float* group = &values[(first + lane) * kGridColumns];
      for (std::size_t i = 0; i < kGridColumns; ++i) groups[i][lane] = group[i];
    }
    std::copy_n(fit_grids(groups).begin(), lanes, grids + first);
  }
  for (std::size_t group = 0; group < count; ++group) {
    const Grid grid = grids[group];
    for (float& value : values.subspan(group * kGridColumns, kGridColumns)) {
      value = nearest_level(value, grid.base, 1.0F / grid.step) - 8;
    }
  }
}

}  // namespace assay
