#include "measure/statistics.h"

#include <algorithm>
#include <boost/math/distributions/binomial.hpp>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

namespace assay {
namespace {

constexpr double kUpperTail = 0.975;
constexpr double kNormalQuantile = 1.959963984540054;  // Of kUpperTail.

// Long doubles differ between processors, and a reviewer recomputes these figures on another.
using Doubles = boost::math::policies::policy<boost::math::policies::promote_double<false>>;

double square(double value) { return value * value; }

}  // namespace

Sample::Sample(std::vector<double> values) : sorted_(std::move(values)) {
  std::ranges::sort(sorted_);
}

double Sample::sum() const { return std::accumulate(sorted_.begin(), sorted_.end(), 0.0); }

double Sample::mean() const { return empty() ? 0 : sum() / size(); }

double Sample::deviation() const {
  const double centre = mean();
  double squares = 0;
  for (const double value : sorted_) squares += square(value - centre);
  return empty() ? 0 : std::sqrt(squares / size());
}

double Sample::percentile(double percent) const {
  if (empty()) return 0;
  const double rank = (size() - 1) * (percent / 100);
  const auto below = static_cast<std::size_t>(rank);
  return std::lerp(sorted_[below], sorted_[std::min(below + 1, size() - 1)], rank - below);
}

Estimate clustered_mean(std::span<const Cluster> clusters) {
  Cluster all{0, 0};
  for (const auto [sum, count] : clusters) all = {all.sum + sum, all.count + count};
  const double mean = all.sum / all.count;
  double margin = std::numeric_limits<double>::infinity();
  if (const double size = clusters.size(); size > 1) {
    double squares = 0;
    for (const auto [sum, count] : clusters) squares += square(sum - mean * count);
    const double error = std::sqrt(squares * size / (size - 1)) / all.count;
    const boost::math::students_t_distribution<double, Doubles> student(size - 1);
    margin = error * quantile(student, kUpperTail);
  }
  return {mean, mean - margin, mean + margin};
}

Estimate proportion(std::size_t successes, std::size_t trials) {
  const double share = static_cast<double>(successes) / trials;
  const double prior = square(kNormalQuantile);
  const double centre = (successes + prior / 2) / (trials + prior);
  const double margin =
      kNormalQuantile * std::sqrt(trials * share * (1 - share) + prior / 4) / (trials + prior);
  return {share, successes == 0 ? 0 : centre - margin, successes == trials ? 1 : centre + margin};
}

double Flips::p_value() const {
  const boost::math::binomial_distribution<double, Doubles> coins(lost + gained, 0.5);
  return lost == gained ? 1 : std::min(1.0, 2 * cdf(coins, std::min(lost, gained)));
}

Estimate Flips::net_loss() const {
  const double net = static_cast<double>(lost) - gained;
  const double padded = items + 2;  // One more flip each way, so that none at all is not certainty.
  const double margin = kNormalQuantile * std::sqrt(lost + gained + 2 - square(net) / padded);
  Estimate loss{net / items, std::max(-1.0, (net - margin) / padded),
                std::min(1.0, (net + margin) / padded)};
  if (is_noise()) loss = {loss.value, std::min(loss.low, 0.0), std::max(loss.high, 0.0)};
  return loss;
}

}  // namespace assay
