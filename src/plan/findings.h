#pragma once

#include <fmt/format.h>

#include <string>
#include <utility>
#include <vector>

#include "base/faults.h"

namespace assay {

/// What the user must hear about a configuration.
struct Findings {
  Faults faults;
  std::vector<std::string> notes;      ///< Such as a setting that has no effect.
  std::vector<std::string> unchecked;  ///< What a pass does not vouch for.

  template <class... Args>
  void note(fmt::format_string<Args...> format, Args&&... args) {
    notes.push_back(fmt::format(format, std::forward<Args>(args)...));
  }
};

}  // namespace assay
