#pragma once

#include <algorithm>
#include <iterator>
#include <string_view>
#include <vector>

#include "base/field.h"

namespace assay::tokenizing {

/// The parts of a pipeline stage, in order: the stage itself, or what its `Sequence` lists under
/// `key`.
inline std::vector<Field> steps_of(const Field& stage, std::string_view key) {
  constexpr std::size_t kMaxSteps = 32;
  if (stage.is_null()) return {};
  if (stage["type"].text() != "Sequence") return {stage};
  std::vector<Field> steps;
  for (const Field& item : stage[key].items()) {
    std::ranges::move(steps_of(item, key), std::back_inserter(steps));
    if (steps.size() > kMaxSteps) stage.reject(fmt::format("has more than {} steps", kMaxSteps));
  }
  return steps;
}

}  // namespace assay::tokenizing
