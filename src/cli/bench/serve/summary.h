#pragma once

#include "base/json.h"
#include "measure/serving/result.h"

namespace assay::cli::bench_serve {

/// Prints a result of `bench serve` for people.
void print_summary(const Json& result, const serving::Contents& contents);

}  // namespace assay::cli::bench_serve
