#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "measure/scoring.h"
#include "measure/trace.h"

// The one protocol under which a baseline and its candidates are measured.

namespace assay {

/// A greedy request.
struct Item {
  Request request;
  std::string text;   ///< What it asks, for people to read.
  std::string label;  ///< The right answer, if there is one.
};

/// What every model is given.
struct Workload {
  std::vector<Passage> passages;
  std::vector<Item> prompts;
  std::vector<Item> questions;  ///< GSM8K's; may be empty.
  std::vector<Item> timed;
  int concurrency = 0;
  int warmup_runs = 0;
  int recorded_runs = 0;
};

struct Reply {
  std::vector<Token> tokens;
  std::string text;
};

/// The same on every run of one build and instruction set.
struct Quality {
  std::vector<Scores> scores;  ///< Of the passages.
  std::vector<Reply> texts;    ///< To the prompts.
  std::vector<Reply> answers;  ///< To the questions.
};

/// The process's resident bytes while it holds one model alone.
struct Memory {
  std::size_t idle = 0;
  std::size_t loaded = 0;
  std::size_t peak = 0;  ///< While loading, and while running the timed requests.
};

using Run = std::vector<Trace>;

/// All that was seen of one model.
struct Trial {
  Quality quality;
  Memory memory;
  std::vector<Run> runs;
  std::vector<Run> baseline_runs;  ///< For a candidate: those that took turns with its own.
};

/// A workload without passages gets the baseline's own text, up to `max_tokens` of it.
Trial try_baseline(const Preflight& baseline, Workload& workload, std::optional<int> max_tokens,
                   WorkerPool& pool);

Trial try_candidate(const Preflight& candidate, const Preflight& baseline, const Workload& workload,
                    WorkerPool& pool);

/// That part of a trial alone. `baseline` is null for the baseline itself.
Quality replay_quality(const Preflight& model, const Preflight* baseline, const Workload& workload,
                       WorkerPool& pool);

}  // namespace assay
