#include "base/progress.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <cmath>
#include <indicators/progress_bar.hpp>
#include <iostream>
#include <utility>

namespace assay {

using namespace std::chrono_literals;
namespace option = indicators::option;

Progress::Progress(std::string job, std::size_t total, std::string unit, std::size_t done)
    : job_(std::move(job)),
      unit_(std::move(unit)),
      total_(total),
      first_(done),
      done_(done),
      on_terminal_(isatty(STDERR_FILENO) != 0),
      due_(started_ + (on_terminal_ ? 500ms : 5s)) {}

Progress::~Progress() {
  if (bar_ && !bar_->is_completed()) std::cerr << '\n';
}

void Progress::update(std::size_t done) {
  const bool completes_bar = bar_ && done_ < total_ && done >= total_;
  done_ = done;
  first_ = std::min(first_, done);  // The job may have started over.
  const Clock::time_point now = Clock::now();
  if (!completes_bar && (now < due_ || done == first_ || done >= total_)) return;
  due_ = now + (on_terminal_ ? 100ms : 5s);

  const double elapsed = std::chrono::duration<double>(now - started_).count();
  std::string text = fmt::format("{} of {} {}, ", done, total_, unit_);
  text += completes_bar ? describe_seconds(elapsed)
                        : describe_seconds(elapsed * (total_ - done) / (done - first_)) + " left";
  if (!on_terminal_) return spdlog::info("{}: {}", job_, text);
  if (!bar_) {
    bar_ = std::make_unique<indicators::ProgressBar>(
        option::BarWidth{16}, option::PrefixText{job_ + " "}, option::Stream{std::cerr});
  }
  bar_->set_option(option::PostfixText{text});
  bar_->set_progress(100 * done / total_);
}

std::string describe_seconds(double seconds) {
  const long whole = std::lround(seconds);
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
}

}  // namespace assay
