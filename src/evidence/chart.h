#pragma once

#include <optional>
#include <string>
#include <vector>

#include "evidence/html.h"
#include "measure/statistics.h"

namespace assay {

/// A figure in inline SVG. A series' colour is the style sheet's, by its number.
class Chart {
 public:
  enum class Scale { kLinear, kLogarithmic };
  struct Axis {
    std::string label;
    Scale scale = Scale::kLinear;  ///< A linear axis starts at 0.
  };

  Chart(std::string title, Axis x, Axis y)
      : title_(std::move(title)), x_(std::move(x)), y_(std::move(y)) {}

  /// A dot, with whiskers for the intervals.
  void add_point(int series, std::string name, Estimate x, Estimate y);

  /// The percentage of the values that are at most x.
  void add_distribution(int series, std::string name, const Sample& values);

  /// A dashed line across the chart.
  void add_limit(double y) { limit_ = y; }

  Html render() const;

 private:
  struct Point {
    Estimate x;
    Estimate y;
  };
  struct Series {
    int number;
    std::string name;
    std::vector<Point> points;  ///< Several make a line.
  };

  std::string title_;
  Axis x_;
  Axis y_;
  std::vector<Series> series_;
  std::optional<double> limit_;
};

/// The class that gives a series, or anything that stands for it, its colour.
std::string colour_class(int series);

}  // namespace assay
