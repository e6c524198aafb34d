#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "measure/statistics.h"

namespace assay {

/// What a client saw of one request. Times are in seconds from the start of the run.
struct Trace {
  double sent = 0;             ///< After any wait for a free slot.
  std::vector<double> chunks;  ///< When each piece of output came; it may hold several tokens.
  double ended = 0;            ///< When the reply, or the failure, was complete.
  int input_tokens = 0;
  int output_tokens = 0;
  std::string text;
  std::string error;  ///< If there is none, there is at least one chunk.

  bool failed() const { return !error.empty(); }

  // Of a request that did not fail, in seconds.
  double time_to_first_token() const { return chunks.front() - sent; }
  double end_to_end() const { return chunks.back() - sent; }
  /// After the first token; unset if there was no other.
  std::optional<double> time_per_output_token() const;
};

/// The figures of one run, or of several together. A failed request counts in `failed` and in the
/// duration, and nowhere else.
struct LoadFigures {
  explicit LoadFigures(std::span<const Trace> run) : LoadFigures(std::span(&run, 1)) {}
  explicit LoadFigures(std::span<const std::span<const Trace>> runs);

  double per_second(double count) const { return duration > 0 ? count / duration : 0; }
  double requests_per_second() const { return per_second(completed); }
  double output_tokens_per_second() const { return per_second(output_tokens); }
  double total_tokens_per_second() const { return per_second(input_tokens + output_tokens); }

  std::size_t completed = 0;
  std::size_t failed = 0;
  std::size_t input_tokens = 0;
  std::size_t output_tokens = 0;
  double duration = 0;  ///< In seconds, from each run's start to the end of its last request.

  Sample ttft_ms;
  Sample tpot_ms;
  Sample chunk_gaps_ms;  ///< Between successive chunks, which need not be single tokens.
  Sample end_to_end_ms;
};

}  // namespace assay
