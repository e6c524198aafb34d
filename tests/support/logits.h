#pragma once

#include <array>
#include <vector>

#include "plan/plan.h"

namespace assay::testing {

/// Every position's logits for a short text, which a TinyModel's vocabulary holds.
inline std::vector<float> logits_of(Model& model) {
  const std::array<PageId, 1> pages{0};
  model.forward({{3, 1, 4, 1, 5, 9, 2, 274}, {{0, 8, 8, pages}}});
  const std::span<const float> logits = model.logits(0, 8);
  return {logits.begin(), logits.end()};
}

inline std::vector<float> logits_of(const Plan& plan) {
  WorkerPool pool(2);
  return logits_of(*plan.load(pool));
}

}  // namespace assay::testing
