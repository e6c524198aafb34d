#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <string>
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
  template <class... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    std::string message = fmt::format(format, std::forward<Args>(args)...);
    if (std::ranges::count(messages_, message) == 0) messages_.push_back(std::move(message));
  }

  /// Runs `step` and keeps what it refuses. Returns whether it refused nothing.
  template <class Step>
  bool attempt(const Step& step) {
    try {
      step();
      return true;
    } catch (const InputErrors& errors) {
      for (const std::string& message : errors.messages()) add("{}", message);
    } catch (const InputError& error) {
      add("{}", error.what());
    }
    return false;
  }

  bool empty() const { return messages_.empty(); }
  const std::vector<std::string>& messages() const { return messages_; }

  void refuse_if_any() const {
    if (!empty()) throw InputErrors(messages_);
  }

 private:
  std::vector<std::string> messages_;
};

}  // namespace assay
