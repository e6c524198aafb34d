#pragma once

#include <cstddef>
#include <span>
#include <vector>

// Every figure that assay reports comes from here. Intervals are two-sided, at 95% confidence.

namespace assay {

/// Values, and what describes them. With no values, every figure is 0.
class Sample {
 public:
  Sample() = default;
  explicit Sample(std::vector<double> values);

  std::span<const double> sorted() const { return sorted_; }
  std::size_t size() const { return sorted_.size(); }
  bool empty() const { return sorted_.empty(); }

  double sum() const;
  double mean() const;
  double deviation() const;  ///< Of the population: the squares are divided by size().

  /// Interpolates linearly at rank (size() - 1) * percent / 100, as NumPy does by default.
  double percentile(double percent) const;
  double minimum() const { return percentile(0); }
  double median() const { return percentile(50); }
  double maximum() const { return percentile(100); }

 private:
  std::vector<double> sorted_;
};

/// A value and its interval, whose ends are infinite if there was too little to go by.
struct Estimate {
  double value = 0;
  double low = 0;
  double high = 0;

  /// `rising` maps the value and both ends.
  template <class Function>
  Estimate through(const Function& rising) const {
    return {rising(value), rising(low), rising(high)};
  }
};

/// Values that need not be independent of each other, such as those of one passage's tokens.
struct Cluster {
  double sum = 0;
  double count = 1;
};

/// The mean of all values. Only the clusters are taken to be independent (Student's t).
Estimate clustered_mean(std::span<const Cluster> clusters);

/// Wilson's interval. `trials` is at least 1.
Estimate proportion(std::size_t successes, std::size_t trials);

/// How the second of two runs over the same items differs from the first.
struct Flips {
  std::size_t items = 0;   ///< At least 1.
  std::size_t lost = 0;    ///< Right in the first alone.
  std::size_t gained = 0;  ///< Right in the second alone.

  /// McNemar's exact test, two-sided: the chance of so uneven a split if neither run is better.
  double p_value() const;
  bool is_noise() const { return p_value() >= 0.05; }

  /// The share of the items that was lost, net. The interval is Bonett and Price's, stretched to 0
  /// if the difference is noise, so that it never contradicts the exact test.
  Estimate net_loss() const;
};

}  // namespace assay
