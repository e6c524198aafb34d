#pragma once

#include <span>

#include "plan/recipe.h"

namespace assay {

/// Refuses names and layers that the model's `weights` lack.
void check_entries(const Recipe& recipe, std::span<const WeightSpec> weights, Faults& faults);

/// Notes each entry that decides none of the model's `weights`.
void note_idle_entries(const Recipe& recipe, std::span<const WeightSpec> weights,
                       Findings& findings);

/// The same for those that would be idle on any model.
void note_idle_entries(const Recipe& recipe, Findings& findings);

/// Notes a fallback that would quantize, but that decides none of the model's `weights`.
void note_idle_fallback(const Recipe& recipe, std::span<const WeightSpec> weights,
                        Findings& findings);

}  // namespace assay
