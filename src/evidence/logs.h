#pragma once

#include <array>
#include <map>
#include <string>
#include <utility>

#include "measure/trial.h"

namespace assay {

/// The texts of JSONL files, by the names that a record's `raw_logs` gives them.
using Logs = std::map<std::string, std::string>;

/// These are the same for a baseline and its candidates.
inline constexpr std::array kWorkloadLogs{"passages", "prompts", "questions", "requests"};

inline constexpr std::array kAllLogs{"passages", "prompts", "questions", "requests",
                                     "plan",     "recipe",  "scores",    "texts",
                                     "answers",  "memory",  "timings",   "baseline_timings"};

Logs to_logs(const Workload& workload);
Logs to_logs(const Quality& quality);
Logs to_logs(const Trial& trial);

/// A log that is malformed, or that does not answer the workload item for item.
class LogError : public InputError {
 public:
  LogError(std::string log, const std::string& problem)
      : InputError(problem), log_(std::move(log)) {}
  const std::string& log() const { return log_; }

 private:
  std::string log_;
};

/// Leaves the workload's settings, which the record holds, as they are.
void read_logs(const Logs& logs, Workload& workload);

Trial read_logs(const Logs& logs, const Workload& workload, bool is_candidate);

/// A row of the log "plan".
struct LoggedMatrix {
  std::string part;
  std::optional<int> layer;
  std::string method;
  std::string format;
  double weights;
  double bytes;
};

/// Not empty.
std::vector<LoggedMatrix> read_plan(const Logs& logs);

}  // namespace assay
