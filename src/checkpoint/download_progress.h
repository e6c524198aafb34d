#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>

namespace indicators {
class ProgressBar;
}

namespace assay {

/// Shows one download on standard error: a bar on a terminal, occasional log lines elsewhere.
class DownloadProgress {
 public:
  DownloadProgress(std::string file, std::size_t done, std::size_t total);
  ~DownloadProgress();

  void update(std::size_t done);

 private:
  using Clock = std::chrono::steady_clock;

  std::string file_;
  std::size_t first_;
  std::size_t total_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point shown_ = started_;
  std::unique_ptr<indicators::ProgressBar> bar_;
};

}  // namespace assay
