#include "measure/engine_bench.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "measure/engine_load.h"

namespace assay {
namespace {

std::vector<Trace> run(const char* job, Engine& engine, std::span<const Request> requests,
                       int concurrency) {
  Progress progress(job, requests.size(), "requests");
  EngineLoad load = run_load(engine, requests, concurrency, progress);
  load.require_success();
  return std::move(load.traces);
}

}  // namespace

int batch_without_eviction(std::span<const Request> requests, const Model::Limits& limits) {
  std::size_t longest = 1;
  for (const Request& it : requests) {
    longest = std::max(longest, it.prompt.size() + *it.max_new_tokens);
  }
  return limits.cache_pages / static_cast<int>(divide_up(longest, kPageTokens));
}

std::vector<Trace> run_bench(Engine& engine, std::span<const Request> requests, int warmup,
                             int concurrency) {
  std::vector<Request> rehearsal(warmup);
  for (int i = 0; i < warmup; ++i) rehearsal[i] = requests[i % requests.size()];
  run("warming up", engine, rehearsal, concurrency);
  return run("measuring", engine, requests, concurrency);
}

}  // namespace assay
