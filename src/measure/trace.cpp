#include "measure/trace.h"

#include <algorithm>
#include <utility>

namespace assay {

std::optional<double> Trace::time_per_output_token() const {
  if (output_tokens < 2) return std::nullopt;
  return (chunks.back() - chunks.front()) / (output_tokens - 1);
}

LoadFigures::LoadFigures(std::span<const std::span<const Trace>> runs) {
  constexpr double kMilliseconds = 1000;
  std::vector<double> ttft, tpot, gaps, end_to_end;
  for (const std::span<const Trace> run : runs) {
    if (!run.empty()) duration += std::ranges::max_element(run, {}, &Trace::ended)->ended;
    for (const Trace& trace : run) {
      ++(trace.failed() ? failed : completed);
      if (trace.failed()) continue;
      input_tokens += trace.input_tokens;
      output_tokens += trace.output_tokens;
      ttft.push_back(kMilliseconds * trace.time_to_first_token());
      end_to_end.push_back(kMilliseconds * trace.end_to_end());
      if (const auto time = trace.time_per_output_token()) tpot.push_back(kMilliseconds * *time);
      for (std::size_t i = 1; i < trace.chunks.size(); ++i) {
        gaps.push_back(kMilliseconds * (trace.chunks[i] - trace.chunks[i - 1]));
      }
    }
  }
  ttft_ms = Sample(std::move(ttft));
  tpot_ms = Sample(std::move(tpot));
  chunk_gaps_ms = Sample(std::move(gaps));
  end_to_end_ms = Sample(std::move(end_to_end));
}

}  // namespace assay
