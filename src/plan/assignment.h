#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "models/stored_weights.h"
#include "plan/settings.h"

namespace assay {

struct PlannedMatrix {
  WeightSpec weight;
  std::string method;  ///< One of the table's, or else the checkpoint's `quant_method`.
  std::string reason;  ///< Why it has this method.
  Format format;
  Rounding rounding = Rounding::kEven;

  std::size_t weights() const { return weight.shape[0] * weight.shape[1]; }
  std::size_t bytes() const { return stored_bytes(format, weight.shape[0], weight.shape[1]); }
};

/// Gives each matrix among `weights` its method. The first of these that speaks of it decides: the
/// last entry that covers it, a quantized checkpoint, the recipe's fallback. A choice that
/// contradicts the checkpoint is a fault. The result is whole only if there are no faults at all.
std::vector<PlannedMatrix> assign_methods(const Settings& settings,
                                          std::span<const WeightSpec> weights,
                                          const StoredWeights& stored, Findings& findings);

}  // namespace assay
