#pragma once

#include <array>
#include <chrono>
#include <cstdint>

namespace assay {

/// Learns from the times of steps what a drafted token costs, as a share of a token that is decoded
/// plainly. That is next to nothing while reading the weights bounds a step, and nearly 1 once
/// arithmetic does.
///
/// Only successive steps of as many sequences are compared, so a slow spell of the machine or a
/// longer context cancels out. A comparison moves the price by a set factor, whatever the size of
/// the surprise, so the price follows a median and ignores stalls.
class DraftPrice {
 public:
  using Seconds = std::chrono::duration<double>;

  struct Load {
    int sequences = 0;
    int drafted = 0;
    bool has_prompts = false;
  };

  DraftPrice();

  /// In a step of this many sequences, at least one.
  double among(int sequences) const;

  void observe(Load load, Seconds time);

 private:
  struct Estimate {
    double price = 0;
    std::int64_t comparisons = 0;
  };

  std::array<Estimate, 8> estimates_;  ///< For 1, 2, up to 4, up to 8, ... sequences.
  Load last_load_;
  Seconds last_time_{};
};

}  // namespace assay
