#include "evidence/chart.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace assay {
namespace {

constexpr int kWidth = 460;
constexpr int kHeight = 290;
constexpr int kLeft = 62;
constexpr int kRight = kWidth - 18;
constexpr int kTop = 12;
constexpr int kBottom = kHeight - 44;

/// Places values between two pixels, on a range that ends in round numbers.
class Ruler {
 public:
  Ruler(Chart::Scale scale, std::vector<double> values, double from, double to)
      : logarithmic_(scale == Chart::Scale::kLogarithmic), from_(from), to_(to) {
    std::erase_if(values, [](double value) { return value <= 0 || !std::isfinite(value); });
    if (values.empty()) values = {1};
    const auto [least, most] = std::ranges::minmax(values);
    if (logarithmic_) {
      low_ = std::floor(std::log10(least));
      high_ = std::floor(std::log10(most)) + 1;
      step_ = std::ceil((high_ - low_) / 8);
    } else {
      const double power = std::pow(10, std::floor(std::log10(most / 5)));
      for (const double factor : {10, 5, 2, 1}) {
        if (factor * power * 5 >= most) step_ = factor * power;
      }
      high_ = std::ceil(most / step_) * step_;
    }
  }

  /// What lies outside the range, as 0 does on a logarithmic one, goes to its edge.
  double operator()(double value) const {
    const double place = logarithmic_ ? std::log10(std::max(value, 1e-300)) : value;
    return std::lerp(from_, to_, std::clamp((place - low_) / (high_ - low_), 0.0, 1.0));
  }

  std::vector<double> ticks() const {
    std::vector<double> all;
    for (int i = 0; low_ + i * step_ < high_ + step_ / 100; ++i) {
      all.push_back(logarithmic_ ? std::pow(10, low_ + i * step_) : i * step_);
    }
    return all;
  }

 private:
  bool logarithmic_;
  double from_;
  double to_;
  double low_ = 0;
  double high_ = 0;
  double step_ = 0;
};

Html line(std::string_view kind, double x1, double y1, double x2, double y2) {
  return Html(R"(<line class="{}" x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}"/>)", kind, x1, y1,
              x2, y2);
}

Html grid(const Ruler& x, const Ruler& y) {
  Html svg;
  for (const double tick : x.ticks()) {
    svg += line("grid", x(tick), kTop, x(tick), kBottom);
    svg += Html(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:g}</text>)", x(tick),
                kBottom + 16, tick);
  }
  for (const double tick : y.ticks()) {
    svg += line("grid", kLeft, y(tick), kRight, y(tick));
    svg += Html(R"(<text x="{}" y="{:.1f}" text-anchor="end">{:g}</text>)", kLeft - 6, y(tick) + 4,
                tick);
  }
  return svg;
}

Estimate exactly(double value) { return {value, value, value}; }

}  // namespace

void Chart::add_point(int series, std::string name, Estimate x, Estimate y) {
  series_.push_back({series, std::move(name), {{x, y}}});
}

void Chart::add_distribution(int series, std::string name, const Sample& values) {
  if (values.empty()) return;
  std::vector<Point> points;
  for (int percent = 0; percent <= 100; ++percent) {
    points.push_back({exactly(values.percentile(percent)), exactly(percent)});
  }
  series_.push_back({series, std::move(name), std::move(points)});
}

Html Chart::render() const {
  std::vector<double> xs;
  std::vector<double> ys{limit_.value_or(0)};
  for (const Series& series : series_) {
    for (const auto& [x, y] : series.points) {
      xs.insert(xs.end(), {x.value, std::min(x.high, 2 * x.value)});
      ys.push_back(y.value);
    }
  }
  const Ruler x(x_.scale, std::move(xs), kLeft, kRight);
  const Ruler y(y_.scale, std::move(ys), kBottom, kTop);

  Html svg = grid(x, y);
  Html legend;
  for (const auto& [number, name, points] : series_) {
    Html marks;
    if (points.size() == 1) {
      const auto& [across, up] = points.front();
      marks = line("whisker", x(across.low), y(up.value), x(across.high), y(up.value));
      marks += line("whisker", x(across.value), y(up.low), x(across.value), y(up.high));
      marks += Html(R"(<circle cx="{:.1f}" cy="{:.1f}" r="5"/>)", x(across.value), y(up.value));
    } else {
      for (const Point& it : points) marks += Html("{:.1f},{:.1f} ", x(it.x.value), y(it.y.value));
      marks = Html(R"(<polyline points="{}"/>)", marks);
    }
    svg += Html(R"(<g class="{}"><title>{}</title>{}</g>)", colour_class(number), name, marks);
    legend += Html(R"(<span><i class="{}"></i>{}</span>)", colour_class(number), name);
  }
  if (limit_) {
    svg += line("limit", kLeft, y(*limit_), kRight, y(*limit_));
    legend += Html(R"(<span><i class="limit"></i>budget</span>)");
  }
  svg += Html(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)", (kLeft + kRight) / 2,
              kHeight - 6, x_.label);
  svg +=
      Html(R"svg(<text transform="translate(12 {}) rotate(-90)" text-anchor="middle">{}</text>)svg",
           (kTop + kBottom) / 2, y_.label);
  return Html(R"(<figure><figcaption>{0}</figcaption>)"
              R"(<svg viewBox="0 0 {1} {2}" role="img" aria-label="{0}">{3}</svg>)"
              R"(<p class="legend">{4}</p></figure>)",
              title_, kWidth, kHeight, svg, legend);
}

std::string colour_class(int series) {
  constexpr int kColours = 8;  // Besides the baseline's grey.
  return fmt::format("c{}", series == 0 ? 0 : (series - 1) % kColours + 1);
}

}  // namespace assay
