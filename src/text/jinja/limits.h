#pragma once

#include <cstddef>

#include "base/error.h"

// Templates come with downloaded models and messages come from clients, so stack, time and memory
// are all bounded. docs/chat-templates.md states these limits.
namespace assay::jinja {

inline constexpr std::size_t kMaxSourceBytes = 1 << 20;
inline constexpr std::size_t kMaxStringBytes = 64 << 20;
inline constexpr std::size_t kMaxRangeItems = 100'000;  // As in Jinja's sandbox.
inline constexpr std::size_t kMaxSteps = 50'000'000;
inline constexpr int kMaxNesting = 100;  // Of tags and brackets in the source, and of values.
inline constexpr int kMaxDepth = 1000;   // Of tags, operators and macro calls being evaluated.

/// The steps left to the rendering on this thread. Whatever takes time or memory in proportion to
/// a value pays for it here; outside a rendering everything is free.
class Budget {
 public:
  Budget() { current_ = this; }
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget() { current_ = nullptr; }

  static void spend(std::size_t steps) {
    if (current_ == nullptr) return;
    if (steps > current_->left_) refuse("rendering takes more than {} steps", kMaxSteps);
    current_->left_ -= steps;
  }
  static void allocate(std::size_t bytes) { spend(1 + bytes / 16); }
  static void scan(std::size_t bytes) { spend(bytes / 64); }

 private:
  static inline thread_local Budget* current_ = nullptr;
  std::size_t left_ = kMaxSteps;
};

}  // namespace assay::jinja
