#include "measure/serving/result.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/spelling.h"

namespace assay::serving {
namespace {

using WallClock = std::chrono::system_clock;

constexpr double kMilliseconds = 1000;

std::tm local_time(WallClock::time_point when) {
  const std::time_t seconds = WallClock::to_time_t(when);
  std::tm local{};
  localtime_r(&seconds, &local);
  return local;
}

std::string date_of(WallClock::time_point when) {
  return fmt::format("{:%Y%m%d-%H%M%S}", local_time(when));
}

std::string timestamp(WallClock::time_point start, double seconds_later) {
  using std::chrono::microseconds;
  const auto when = start + microseconds(std::llround(seconds_later * 1e6));
  const auto fraction = duration_cast<microseconds>(when.time_since_epoch()).count() % 1'000'000;
  return fmt::format("{:%FT%T}.{:06}", local_time(when), fraction);
}

Json number_or_inf(double value) { return std::isinf(value) ? Json("inf") : Json(value); }

auto completed(const Measurement& run) {
  return run.traces | std::views::filter([](const Trace& trace) { return !trace.failed(); });
}

/// The most tokens in one of the run's whole seconds. A reply's are shared evenly by its chunks.
double peak_tokens_per_second(const Measurement& run) {
  std::map<long, double> tokens;
  std::optional<double> first_sent;
  for (const Trace& trace : completed(run)) {
    if (!first_sent) first_sent = trace.sent;
    for (const double time : trace.chunks) {
      tokens[static_cast<long>(time - *first_sent)] +=
          static_cast<double>(trace.output_tokens) / trace.chunks.size();
    }
  }
  return tokens.empty() ? 0 : std::ranges::max(std::views::values(tokens));
}

int peak_concurrency(const Measurement& run) {
  std::map<double, int> changes;
  for (const Trace& trace : completed(run)) {
    ++changes[trace.sent];
    --changes[trace.ended];
  }
  int open = 0;
  int peak = 0;
  for (const int change : std::views::values(changes)) peak = std::max(peak, open += change);
  return peak;
}

Json goodput(const Objectives& objectives, const Measurement& run, const LoadFigures& figures) {
  if (!objectives.any()) return nullptr;
  return figures.per_second(
      std::ranges::count_if(run.traces, [&](const Trace& it) { return objectives.met_by(it); }));
}

/// The most frequent first.
Json failure_causes(const Measurement& run) {
  std::map<std::string, int> counts;
  for (const Trace& trace : run.traces) {
    if (trace.failed()) ++counts[trace.error];
  }
  std::vector<std::pair<std::string, int>> ranked(counts.begin(), counts.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& it) { return it.second; });
  Json causes = Json::array();
  for (const auto& [cause, count] : ranked) causes.push_back({{"count", count}, {"cause", cause}});
  return causes;
}

/// When the rate reached each whole number.
Json rate_changes(const Ramp& ramp, const Measurement& run) {
  Json changes = Json::array();
  int next = ramp.start_rate;
  for (std::size_t i = 0; i < run.due.size(); ++i) {
    for (; next <= ramp.rate(i, run.due.size()); ++next) {
      changes.push_back(
          {{"rps", next}, {"timestamp", timestamp(run.started, i == 0 ? 0 : run.due[i])}});
    }
  }
  return changes;
}

void add_setup(const Benchmark& benchmark, const Contents& contents, const Measurement& run,
               Json& result) {
  result.update(
      {{"date", date_of(run.started)},
       {"endpoint_type", contents.backend},
       {"backend", contents.backend},
       {"label", contents.label ? Json(*contents.label) : Json()},
       {"model_id", contents.model_id},
       {"tokenizer_id", contents.tokenizer_id},
       {"num_prompts", run.traces.size()},
       {"request_rate", number_or_inf(benchmark.arrivals.rate)},
       {"burstiness", number_or_inf(benchmark.arrivals.burstiness)},
       {"max_concurrency", benchmark.concurrency ? Json(*benchmark.concurrency) : Json()}});
  if (const std::optional<Ramp>& ramp = benchmark.arrivals.ramp) {
    result.update({{"ramp_up_strategy", ramp->strategy()},
                   {"ramp_up_start_rps", ramp->start_rate},
                   {"ramp_up_end_rps", ramp->end_rate},
                   {"rps_change_events", rate_changes(*ramp, run)}});
  }
}

void add_totals(const Contents& contents, const Measurement& run, const LoadFigures& figures,
                Json& result) {
  result.update({{"duration", figures.duration},
                 {"completed", figures.completed},
                 {"failed", figures.failed},
                 {"failure_causes", failure_causes(run)},
                 {"total_input_tokens", figures.input_tokens},
                 {"total_output_tokens", figures.output_tokens},
                 {"estimated_token_counts", run.estimated},
                 {"request_throughput", figures.requests_per_second()},
                 {"request_goodput", goodput(contents.objectives, run, figures)},
                 {"output_throughput", figures.output_tokens_per_second()},
                 {"total_token_throughput", figures.total_tokens_per_second()},
                 {"max_output_tokens_per_s", peak_tokens_per_second(run)},
                 {"max_concurrent_requests", peak_concurrency(run)},
                 {"rtfx", 0.0}});  // Of audio, which is never sent.
}

void add_latencies(const Contents& contents, const Measurement& run, const LoadFigures& figures,
                   Json& result) {
  std::vector<double> waits, totals;
  for (std::size_t i = 0; i < run.traces.size(); ++i) {
    if (run.traces[i].failed()) continue;
    waits.push_back(kMilliseconds * (run.traces[i].sent - run.due[i]));
    totals.push_back(waits.back() + kMilliseconds * run.traces[i].end_to_end());
  }
  const Sample wait(std::move(waits)), total(std::move(totals));
  const std::array<const Sample*, kMetrics.size()> samples{&figures.ttft_ms,
                                                           &figures.tpot_ms,
                                                           &figures.chunk_gaps_ms,
                                                           &figures.end_to_end_ms,
                                                           &wait,
                                                           &total};

  const std::vector<std::string> statistics = contents.statistics();
  for (std::size_t m = 0; m < kMetrics.size(); ++m) {
    if (std::ranges::count(contents.metrics, kMetrics[m].name) == 0) continue;
    const Sample& sample = *samples[m];
    std::vector<double> values{sample.mean(), sample.median(), sample.deviation()};
    for (const double percent : contents.percentiles) values.push_back(sample.percentile(percent));
    for (std::size_t s = 0; s < values.size(); ++s) {
      result[fmt::format("{}_{}_ms", statistics[s], kMetrics[m].name)] = values[s];
    }
  }
}

std::vector<double> chunk_gaps(const Trace& trace) {
  std::vector<double> gaps;
  for (std::size_t i = 1; i < trace.chunks.size(); ++i) {
    gaps.push_back(trace.chunks[i] - trace.chunks[i - 1]);
  }
  return gaps;
}

void add_requests(const Contents& contents, const Measurement& run, Json& result) {
  const auto list = [&](const char* key, const auto& value_of) {
    Json& values = result[key] = Json::array();
    for (const Trace& trace : run.traces) values.push_back(std::invoke(value_of, trace));
  };
  // A failed request has 0, or an empty list.
  const auto list_completed = [&]<class Read>(const char* key, const Read& value_of) {
    using Value = std::decay_t<std::invoke_result_t<Read, const Trace&>>;
    list(key, [&](const Trace& it) { return it.failed() ? Value() : std::invoke(value_of, it); });
  };
  list_completed("latencies", &Trace::end_to_end);
  list("queue_times", [&](const Trace& it) { return it.sent - run.due[&it - run.traces.data()]; });
  if (!contents.detailed) return;
  list("start_times", &Trace::sent);
  list("input_lens", &Trace::input_tokens);
  list_completed("output_lens", &Trace::output_tokens);
  list_completed("ttfts", &Trace::time_to_first_token);
  list_completed("itls", chunk_gaps);
  list("generated_texts", &Trace::text);
  list("errors", &Trace::error);
}

}  // namespace

bool Objectives::met_by(const Trace& trace) const {
  const auto within = [](double seconds, std::optional<double> limit) {
    return !limit || seconds <= *limit / kMilliseconds;
  };
  return !trace.failed() && within(trace.time_to_first_token(), ttft) &&
         within(trace.time_per_output_token().value_or(0), tpot) &&
         within(trace.end_to_end(), e2el);
}

std::vector<std::string> Contents::statistics() const {
  std::vector<std::string> names{"mean", "median", "std"};
  for (const double percent : percentiles) names.push_back(fmt::format("p{}", percent));
  return names;
}

Json result_json(const Benchmark& benchmark, const Contents& contents,
                 const Measurement& measurement) {
  const LoadFigures figures(measurement.traces);
  Json result = Json::object();
  add_setup(benchmark, contents, measurement, result);
  add_totals(contents, measurement, figures, result);
  add_latencies(contents, measurement, figures, result);
  add_requests(contents, measurement, result);
  for (const auto& [key, value] : contents.metadata) {
    if (!result.emplace(key, value).second) {
      refuse("the result already has the key {}; choose another", in_quotes(key));
    }
  }
  return result;
}

std::string default_result_name(const Benchmark& benchmark, const Contents& contents) {
  const Arrivals& arrivals = benchmark.arrivals;
  std::string load = fmt::format("{}qps", arrivals.rate);
  if (arrivals.rate == std::floor(arrivals.rate)) load = fmt::format("{:.1f}qps", arrivals.rate);
  if (const std::optional<Ramp>& ramp = arrivals.ramp) {
    load =
        fmt::format("ramp-up-{}-{}qps-{}qps", ramp->strategy(), ramp->start_rate, ramp->end_rate);
  }
  if (benchmark.concurrency) load += fmt::format("-concurrency{}", *benchmark.concurrency);
  std::string_view model = contents.model_id;
  model = model.substr(0, model.find_last_not_of('/') + 1);
  return fmt::format("{}-{}-{}-{}.json", contents.label.value_or(contents.backend), load,
                     model.substr(model.rfind('/') + 1), date_of(WallClock::now()));
}

}  // namespace assay::serving
