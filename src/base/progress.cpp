#include "base/progress.h"

#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <utility>

namespace assay {

using namespace std::chrono_literals;

Progress::Progress(std::string job, std::size_t total, std::string unit, std::size_t done)
    : job_(std::move(job)),
      unit_(std::move(unit)),
      total_(total),
      first_(done),
      done_(done),
      on_terminal_(isatty(STDERR_FILENO) != 0),
      due_(started_ + (on_terminal_ ? 500ms : 5s)) {}

Progress::~Progress() {
  if (bar_is_open_) std::cerr << '\n';
}

void Progress::update(std::size_t done) {
  const Clock::time_point now = Clock::now();
  if (done < done_) {  // The job has started over.
    first_ = done;
    started_ = now;
  }
  done_ = done;
  const bool completes_bar = bar_is_open_ && done >= total_;
  if (!completes_bar && (now < due_ || done == first_ || done >= total_)) return;
  due_ = now + (on_terminal_ ? 100ms : 5s);

  const double elapsed = std::chrono::duration<double>(now - started_).count();
  std::string text = fmt::format("{} of {} {}, ", done, total_, unit_);
  text += completes_bar ? describe_seconds(elapsed)
                        : describe_seconds(elapsed * (total_ - done) / (done - first_)) + " left";
  if (!on_terminal_) return spdlog::info("{}: {}", job_, text);
  draw_bar(text);
}

void Progress::draw_bar(const std::string& text) {
  constexpr std::size_t kCells = 16;
  const std::string filled(kCells * std::min(done_, total_) / total_, '=');
  const std::string line = fmt::format("{} [{:{}}] {}", job_, filled, kCells, text);

  // Padded, to cover the last line; cut, since a line that wraps cannot be drawn over.
  winsize window{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  const int width = (window.ws_col > 0 ? window.ws_col : 80) - 1;
  bar_is_open_ = done_ < total_;
  std::cerr << fmt::format("\r{0:{1}.{1}}{2}", line, width, bar_is_open_ ? "" : "\n");
}

std::string describe_seconds(double seconds) {
  const long whole = std::lround(seconds);
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
}

}  // namespace assay
