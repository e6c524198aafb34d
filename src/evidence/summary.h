#pragma once

#include <span>
#include <string>
#include <vector>

#include "evidence/record.h"

namespace assay {

/// A comparison in words and one table, the same for the terminal, Markdown and the page.
struct Summary {
  /// The baseline comes first.
  explicit Summary(std::span<const Evidence> all);

  /// To paste into a pull request.
  std::string markdown() const;

  struct Remark {
    std::string profile;
    std::string sentence;
  };
  struct Fact {
    std::string label;
    std::string value;  ///< May hold names that the user chose.
  };

  std::string headline;
  bool all_passed = false;
  /// A heading, then a row for each model, which starts with its profile and verdict.
  std::vector<std::vector<std::string>> table;
  std::vector<Remark> remarks;  ///< Why a verdict is no pass, and where a figure may mislead.
  std::vector<Fact> conditions;
};

}  // namespace assay
