#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "base/json.h"
#include "engine/request.h"
#include "measure/trace.h"

// What trtllm-bench writes about a run, under its keys. No request of the run may have failed.

namespace assay {

/// What was run, and how.
struct BenchSetup {
  std::string model;
  std::string model_path;
  std::optional<std::string> dtype;  ///< Of the matrices that are not quantized, if there are any.
  std::optional<std::string> kv_cache_dtype;
  std::string quantization;
  std::string cpu_isa;
  int threads = 0;
  int max_batch_size = 0;
  int max_num_tokens = 0;
  int max_sequence_length = 0;
  std::size_t kv_cache_tokens = 0;
  std::string scheduling_policy;
  std::string dataset_path;
  bool streaming = false;
};

/// `--report_json`.
Json bench_report(const BenchSetup& setup, std::span<const Request> dataset,
                  std::span<const Trace> traces);

/// A report, for people.
std::string bench_summary(const Json& report);

/// `--output_json`: each request's text, by its index.
Json bench_outputs(std::span<const Trace> traces);

/// `--request_json`: each request's times, in nanoseconds.
Json bench_requests(std::span<const Trace> traces);

}  // namespace assay
