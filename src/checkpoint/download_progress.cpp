#include "checkpoint/download_progress.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <indicators/progress_bar.hpp>
#include <iostream>
#include <utility>

namespace assay {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kSmallestWithBar = 10'000'000;

std::string readable(double bytes) {
  if (bytes >= 1e9) return fmt::format("{:.2f} GB", bytes / 1e9);
  if (bytes >= 1e6) return fmt::format("{:.1f} MB", bytes / 1e6);
  return fmt::format("{:.1f} kB", bytes / 1e3);
}

}  // namespace

DownloadProgress::DownloadProgress(std::string file, std::size_t done, std::size_t total)
    : file_(std::move(file)), first_(done), total_(total) {
  spdlog::info("downloading {} ({}){}", file_, readable(total),
               done > 0 ? ", resuming at " + readable(done) : "");
  if (total >= kSmallestWithBar && isatty(STDERR_FILENO) != 0) {
    namespace option = indicators::option;
    bar_ =
        std::make_unique<indicators::ProgressBar>(option::BarWidth{30}, option::Stream{std::cerr});
  }
}

DownloadProgress::~DownloadProgress() {
  if (bar_ && !bar_->is_completed()) std::cerr << '\n';
}

void DownloadProgress::update(std::size_t done) {
  const Clock::time_point now = Clock::now();
  const bool due = bar_ ? now - shown_ >= 100ms || done == total_ : now - shown_ >= 5s;
  if (!due) return;
  shown_ = now;
  first_ = std::min(first_, done);  // The server may have started over.
  const double rate = (done - first_) / std::chrono::duration<double>(now - started_).count();
  const std::string text =
      fmt::format("{} of {}, {}/s", readable(done), readable(total_), readable(rate));
  if (bar_) {
    bar_->set_option(indicators::option::PostfixText{text});
    bar_->set_progress(100 * done / total_);
  } else {
    spdlog::info("{}: {}", file_, text);
  }
}

}  // namespace assay
