#include "measure/serving/benchmark.h"

#include <spdlog/spdlog.h>
#include <spdlog/stopwatch.h>

#include <algorithm>
#include <ctime>
#include <functional>
#include <limits>
#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

namespace assay::serving {
namespace {

/// Runs `attempt` until it does not throw, giving it the endpoint with the time that is left.
void retry(Endpoint endpoint, int seconds, const std::function<void(const Endpoint&)>& attempt) {
  constexpr std::chrono::duration<double> kPause(0.5);
  const spdlog::stopwatch watch;
  const auto left = [&] { return seconds - watch.elapsed().count(); };
  for (std::string cause; true; std::this_thread::sleep_for(kPause)) {
    endpoint.timeout = std::min(endpoint.timeout, std::max(left(), kPause.count()));
    try {
      return attempt(endpoint);
    } catch (const std::runtime_error& error) {
      if (left() <= 0) fail("the server was not ready within {} s: {}", seconds, error.what());
      if (std::exchange(cause, error.what()) != error.what()) spdlog::info("waiting: {}", cause);
    }
  }
}

HttpLoad post(const Benchmark& benchmark, const Endpoint& endpoint, const std::string& job,
              std::span<const TimedRequest> requests) {
  // A job of no size shows nothing.
  Progress progress(job, benchmark.quiet ? 0 : requests.size(), "requests");
  return run_load(endpoint, requests,
                  benchmark.concurrency.value_or(std::numeric_limits<int>::max()), progress);
}

void prepare_server(const Benchmark& benchmark, const Query& query) {
  const TimedRequest request{benchmark.body(query)};
  const auto send = [&](const Endpoint& endpoint, std::size_t count) {
    return post(benchmark, endpoint, "warming up", std::vector(count, request)).traces;
  };
  if (benchmark.ready_timeout > 0) {
    retry(benchmark.endpoint, benchmark.ready_timeout, [&](const Endpoint& endpoint) {
      if (const Trace trial = send(endpoint, 1).front(); trial.failed()) fail("{}", trial.error);
    });
  }
  const std::vector<Trace> warmups = send(benchmark.endpoint, benchmark.warmups);
  if (const auto first = std::ranges::find_if(warmups, &Trace::failed); first != warmups.end()) {
    spdlog::warn("{} of {} warm-up requests failed; the first: {}",
                 std::ranges::count_if(warmups, &Trace::failed), warmups.size(), first->error);
  }
}

void warn_if_saturated(double processor_seconds, double seconds) {
  if (seconds < 1 || processor_seconds < 0.8 * seconds) return;
  spdlog::warn("the client used {:.0f}% of a core, so these figures may be its own limit",
               100 * processor_seconds / seconds);
}

}  // namespace

std::string Benchmark::body(const Query& query) const {
  Json body{{"model", model}};
  if (endpoint.api == Endpoint::Api::kChat) {
    const Json part{{"type", "text"}, {"text", query.prompt}};
    body["messages"] = Json::array({{{"role", "user"}, {"content", Json::array({part})}}});
    body["max_completion_tokens"] = query.output_tokens;
    if (logprobs) body.update({{"logprobs", true}, {"top_logprobs", *logprobs}});
  } else {
    body["prompt"] = query.prompt;
    body["max_tokens"] = query.output_tokens;
    body["repetition_penalty"] = 1.0;
    if (logprobs) body["logprobs"] = *logprobs;
  }
  body["stream"] = true;
  body["stream_options"]["include_usage"] = true;
  if (ignore_eos) body["ignore_eos"] = true;
  for (const Field& patch : body_patches) body.merge_patch(patch.json());
  return json_text(body);
}

ListedModel await_model(const Endpoint& models, int ready_timeout) {
  if (ready_timeout == 0) return first_listed_model(models);
  ListedModel model;
  retry(models, ready_timeout, [&](const Endpoint& it) { model = first_listed_model(it); });
  return model;
}

Measurement measure(const Benchmark& benchmark, std::span<const Query> queries,
                    const Tokenizer& tokenizer, std::mt19937_64& random) {
  Measurement measurement{.due = benchmark.arrivals.times(queries.size(), random)};
  std::vector<TimedRequest> requests(queries.size());
  for (std::size_t i = 0; i < queries.size(); ++i) {
    requests[i] = {benchmark.body(queries[i]), measurement.due[i], queries[i].input_tokens,
                   benchmark.id_prefix + std::to_string(i)};
  }
  prepare_server(benchmark, queries.front());

  measurement.started = std::chrono::system_clock::now();
  const spdlog::stopwatch watch;
  const std::clock_t ticks = std::clock();
  HttpLoad load = post(benchmark, benchmark.endpoint, "measuring", requests);
  warn_if_saturated(static_cast<double>(std::clock() - ticks) / CLOCKS_PER_SEC,
                    watch.elapsed().count());

  // A chunk may hold several tokens, and reasoning is not in the text; each count may fall short.
  for (const std::size_t index : load.uncounted) {
    Trace& trace = load.traces[index];
    const int in_text = std::ssize(tokenizer.encode(trace.text, AddSpecialTokens::kNo));
    trace.output_tokens = std::max(trace.output_tokens, in_text);
  }
  measurement.estimated = load.uncounted.size();
  measurement.traces = std::move(load.traces);
  return measurement;
}

}  // namespace assay::serving
