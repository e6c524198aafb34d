#pragma once

#include "base/json.h"
#include "measure/gsm8k.h"
#include "measure/trial.h"

namespace assay {

/// A record's `results`, but for `correctness`. `baseline` is null for the baseline itself.
Json describe_results(const Workload& workload, const Trial& trial, const Trial* baseline);

/// The part of a record's `workload.speed` that the workload itself tells.
Json describe_load(const Workload& workload);

/// All of the runs' requests together.
LoadFigures pooled(const std::vector<Run>& runs);

gsm8k::Marks mark(const Workload& workload, const Trial& trial);

}  // namespace assay
