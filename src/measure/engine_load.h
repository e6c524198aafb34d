#pragma once

#include <span>
#include <vector>

#include "base/progress.h"
#include "engine/engine.h"
#include "measure/trace.h"

namespace assay {

/// Greedy, and of exactly this length, so that every model does the same work.
Request fixed_request(std::vector<Token> prompt, int output_tokens);

/// Fixed requests with random prompts, the same on every call.
std::vector<Request> random_requests(const Tokenizer& tokenizer, int count, int input_tokens,
                                     int output_tokens);

/// For each request, in the order given.
struct EngineLoad {
  std::vector<Trace> traces;
  std::vector<std::vector<Token>> tokens;  ///< Those generated.

  /// Throws if any request failed.
  void require_success() const;
};

/// Runs requests in order, at most `concurrency` at once, and advances `progress` as each ends.
/// Each must ask for at least one token. Times are taken on the engine's thread.
EngineLoad run_load(Engine& engine, std::span<const Request> requests, int concurrency,
                    Progress& progress);

}  // namespace assay
