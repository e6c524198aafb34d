#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"
#include "measure/serving/benchmark.h"

namespace assay::serving {

struct Metric {
  std::string_view name;
  std::string_view title;
};

inline constexpr std::array<Metric, 6> kMetrics{{
    {"ttft", "TTFT: time to first token"},
    {"tpot", "TPOT: time per later token"},
    {"itl", "ITL: gaps between chunks"},
    {"e2el", "E2EL: end to end"},
    {"client_queue_time", "Wait in the client"},
    {"e2el_including_client_queue", "E2EL with that wait"},
}};

/// Limits, in milliseconds, that a request must meet to count as goodput.
struct Objectives {
  std::optional<double> ttft, tpot, e2el;

  bool any() const { return ttft || tpot || e2el; }
  bool met_by(const Trace& trace) const;
};

/// What a result holds beside its totals.
struct Contents {
  std::string backend = "openai";
  std::optional<std::string> label;
  std::string model_id;
  std::string tokenizer_id;
  std::vector<std::pair<std::string, std::string>> metadata;

  std::vector<std::string> metrics{"ttft", "tpot", "itl"};  ///< Names from kMetrics.
  std::vector<double> percentiles{99};
  Objectives objectives;
  bool detailed = false;

  /// Those that describe each metric: "mean", "median", "std", and such as "p99.9".
  std::vector<std::string> statistics() const;
};

/// With `vllm bench serve`'s keys. Refuses metadata that would replace one of them.
Json result_json(const Benchmark& benchmark, const Contents& contents,
                 const Measurement& measurement);

/// vLLM's name for a result that is saved now.
std::string default_result_name(const Benchmark& benchmark, const Contents& contents);

}  // namespace assay::serving
