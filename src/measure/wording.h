#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "measure/statistics.h"

// How figures read, in the terminal and in reports alike.

namespace assay {

using Style = std::string (*)(double);

/// Four digits, or three below 1, and no exponent in the range that is usual.
inline std::string as_figure(double value) {
  const double size = std::abs(value);
  if (size < 1e-6 || size >= 1e9) return fmt::format("{:.3g}", value);
  const int decimals = (size < 1 ? 2 : 3) - static_cast<int>(std::floor(std::log10(size)));
  return fmt::format("{:.{}f}", value, std::max(decimals, 0));
}

inline std::string as_whole(double value) { return fmt::format("{:.0f}", value); }
inline std::string as_share(double fraction) { return fmt::format("{:.1f}%", 100 * fraction); }
inline std::string as_change(double percent) { return fmt::format("{:+.2f}%", percent); }
inline std::string as_points(double points) { return fmt::format("{:.1f} points", points); }
inline std::string as_ratio(double ratio) { return fmt::format("{:.2f}x", ratio); }

inline std::string with_interval(Estimate estimate, Style style) {
  if (!std::isfinite(estimate.high - estimate.low)) {
    return style(estimate.value) + " (too little data for an interval)";
  }
  return fmt::format("{} (95% interval: {} to {})", style(estimate.value), style(estimate.low),
                     style(estimate.high));
}

}  // namespace assay
