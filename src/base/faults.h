#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace assay {

/// Several refusals as one.
class InputErrors : public InputError {
 public:
  explicit InputErrors(std::vector<std::string> messages)
      : InputError(fmt::to_string(fmt::join(messages, "\n"))), messages_(std::move(messages)) {}

  const std::vector<std::string>& messages() const { return messages_; }

 private:
  std::vector<std::string> messages_;
};

/// Collects refusals, so that one run reports them all.
class Faults {
 public:
  static constexpr std::size_t kMost = 100;

  template <class... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    if (full()) return;
    std::string message = fmt::format(format, std::forward<Args>(args)...);
    if (std::ranges::count(messages_, message) > 0) return;
    messages_.push_back(messages_.size() < kMost ? std::move(message)
                                                 : "there are more errors; mend these first");
  }

  /// Runs `step` and keeps what it refuses, after `where` if that is not empty. Returns whether it
  /// refused nothing. Once there are too many faults to report, it is not run.
  template <class Step>
  bool attempt(std::string_view where, const Step& step) {
    if (full()) return false;
    const std::string_view separator = where.empty() ? "" : ": ";
    try {
      step();
      return true;
    } catch (const InputErrors& errors) {
      for (const std::string& message : errors.messages()) add("{}{}{}", where, separator, message);
    } catch (const InputError& error) {
      add("{}{}{}", where, separator, error.what());
    }
    return false;
  }

  template <class Step>
  bool attempt(const Step& step) {
    return attempt("", step);
  }

  bool empty() const { return messages_.empty(); }
  const std::vector<std::string>& messages() const { return messages_; }

  void refuse_if_any() const {
    if (!empty()) throw InputErrors(messages_);
  }

 private:
  bool full() const { return messages_.size() > kMost; }

  std::vector<std::string> messages_;
};

/// Runs steps that do not depend on each other, then refuses with all that they refused.
template <class... Steps>
void independently(const Steps&... steps) {
  Faults faults;
  (faults.attempt(steps), ...);
  faults.refuse_if_any();
}

}  // namespace assay
