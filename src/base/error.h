#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace assay {

/// Input that assay refuses: exit status 2, or HTTP 400. The message names the cause and the way
/// out. Every other exception is a failure while running: exit status 3, or HTTP 500.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw std::runtime_error(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace assay
