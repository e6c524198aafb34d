#include "measure/serving/arrivals.h"

#include <algorithm>

namespace assay::serving {

double Ramp::rate(std::size_t request, std::size_t requests) const {
  const double share = static_cast<double>(request) / std::max<std::size_t>(requests - 1, 1);
  if (!exponential || share == 1) return std::lerp(start_rate, end_rate, share);
  return start_rate * std::pow(static_cast<double>(end_rate) / start_rate, share);
}

std::vector<double> Arrivals::times(std::size_t requests, std::mt19937_64& random) const {
  const auto gap_of_mean_one = [&] {
    if (std::isinf(burstiness)) return 1.0;
    return std::gamma_distribution(burstiness)(random) / burstiness;
  };
  std::vector<double> times(requests);
  double last = 0;
  for (std::size_t i = 0; i < requests; ++i) {
    last += gap_of_mean_one() / (ramp ? ramp->rate(i, requests) : rate);
    times[i] = last;
  }
  if (!ramp && last > 0) {
    for (double& time : times) time = time / last * (requests / rate);
  }
  return times;
}

}  // namespace assay::serving
