#pragma once

#include <cmath>
#include <cstddef>
#include <optional>
#include <random>
#include <vector>

namespace assay::serving {

/// A rate that rises from the first request to the last, in requests per second.
struct Ramp {
  bool exponential = false;
  int start_rate = 1;
  int end_rate = 1;

  const char* strategy() const { return exponential ? "exponential" : "linear"; }
  double rate(std::size_t request, std::size_t requests) const;
};

/// When requests are due. The gaps between them are gamma-distributed.
struct Arrivals {
  double rate = INFINITY;    ///< Requests per second.
  double burstiness = 1;     ///< The distribution's shape: 1 is Poisson, and infinity is even.
  std::optional<Ramp> ramp;  ///< Replaces `rate`.

  /// In seconds. At a steady rate the last is exactly `requests / rate`, whatever is drawn.
  std::vector<double> times(std::size_t requests, std::mt19937_64& random) const;
};

}  // namespace assay::serving
