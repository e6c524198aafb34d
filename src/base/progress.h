#pragma once

#include <chrono>
#include <cstddef>
#include <string>

namespace assay {

/// Shows a long job and the time that it has left on standard error: a bar on a terminal,
/// occasional log lines elsewhere. A short job shows nothing. One thread uses it at a time.
class Progress {
 public:
  /// `unit` is what is counted, such as "tokens". `done` is what an earlier try did.
  Progress(std::string job, std::size_t total, std::string unit, std::size_t done = 0);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void update(std::size_t done);
  void advance(std::size_t more = 1) { update(done_ + more); }

 private:
  using Clock = std::chrono::steady_clock;

  void draw_bar(const std::string& text);

  std::string job_;
  std::string unit_;
  std::size_t total_;
  std::size_t first_;
  std::size_t done_;
  bool on_terminal_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point due_;
  bool bar_is_open_ = false;
};

/// Such as "45 s", "3 min 20 s" or "2 h 5 min".
std::string describe_seconds(double seconds);

}  // namespace assay
