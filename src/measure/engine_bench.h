#pragma once

#include <span>
#include <vector>

#include "engine/engine.h"
#include "measure/trace.h"

namespace assay {

/// The largest batch of these requests that the cache holds to their ends, so that none is ever
/// preempted.
int batch_without_eviction(std::span<const Request> requests, const Model::Limits& limits);

/// Runs `warmup` of the requests untimed, and then all of them. Throws if any fails. The engine
/// must not share prefixes, or the second run would find the first one's prompts in its cache.
std::vector<Trace> run_bench(Engine& engine, std::span<const Request> requests, int warmup,
                             int concurrency);

}  // namespace assay
