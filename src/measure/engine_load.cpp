#include "measure/engine_load.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "measure/random_tokens.h"

namespace assay {
namespace {

using Clock = std::chrono::steady_clock;

/// Shared with the listeners, which outlive a run that ends in an exception.
struct Recorder {
  explicit Recorder(std::size_t requests)
      : load{std::vector<Trace>(requests), std::vector<std::vector<Token>>(requests)} {}

  double now() const { return std::chrono::duration<double>(Clock::now() - start).count(); }

  void record(std::size_t index, const Update& update) {
    Trace& trace = load.traces[index];
    trace.ended = now();
    if (!update.tokens.empty()) trace.chunks.push_back(trace.ended);
    for (const ScoredToken& token : update.tokens) load.tokens[index].push_back(token.token);
    trace.output_tokens += static_cast<int>(update.tokens.size());
    trace.text += update.text;
    if (!update.finish) return;
    trace.error = update.finish == Finish::kCancelled ? "cancelled" : update.error;
    const std::scoped_lock lock(mutex);
    ++ended;
    one_ended.notify_one();
  }

  std::size_t wait_for_more_than(std::size_t known) {
    std::unique_lock lock(mutex);
    one_ended.wait(lock, [&] { return ended > known; });
    return ended;
  }

  EngineLoad load;
  Clock::time_point start = Clock::now();
  std::mutex mutex;
  std::condition_variable one_ended;
  std::size_t ended = 0;
};

}  // namespace

Request fixed_request(std::vector<Token> prompt, int output_tokens) {
  return {.prompt = std::move(prompt),
          .sampling = {.temperature = 0},
          .max_new_tokens = output_tokens,
          .ignore_eos = true};
}

std::vector<Request> random_requests(const Tokenizer& tokenizer, int count, int input_tokens,
                                     int output_tokens) {
  const RandomTokens tokens(tokenizer);
  std::mt19937_64 random(0);  // NOLINT(bugprone-random-generator-seed)
  std::vector<Request> requests(count);
  for (Request& it : requests) it = fixed_request(tokens.draw(input_tokens, random), output_tokens);
  return requests;
}

void EngineLoad::require_success() const {
  const auto failed = std::ranges::find_if(traces, &Trace::failed);
  if (failed != traces.end()) fail("request {}: {}", failed - traces.begin() + 1, failed->error);
}

EngineLoad run_load(Engine& engine, std::span<const Request> requests, int concurrency,
                    Progress& progress) {
  const auto recorder = std::make_shared<Recorder>(requests.size());
  std::vector<Engine::Ticket> tickets;
  tickets.reserve(requests.size());
  for (std::size_t ended = 0; ended < requests.size();) {
    while (tickets.size() < std::min(ended + concurrency, requests.size())) {
      const std::size_t index = tickets.size();
      recorder->load.traces[index] = {
          .sent = recorder->now(), .input_tokens = static_cast<int>(requests[index].prompt.size())};
      tickets.push_back(engine.submit(requests[index], [recorder, index](const Update& update) {
        recorder->record(index, update);
      }));
    }
    const std::size_t before = std::exchange(ended, recorder->wait_for_more_than(ended));
    progress.advance(ended - before);
  }
  return std::move(recorder->load);
}

}  // namespace assay
