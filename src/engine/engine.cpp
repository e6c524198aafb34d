#include "engine/engine.h"

#include <algorithm>
#include <random>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "engine/inbox.h"
#include "engine/runner.h"

namespace assay {
namespace {

void require_at_least(std::string_view name, int value, int least) {
  if (value < least) refuse("{} must be at least {}, not {}", name, least, value);
}

std::uint64_t random_seed() {
  thread_local std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

}  // namespace

Sampling default_sampling(const GenerationConfig& generation) {
  const bool greedy = !generation.do_sample.value_or(true);
  const Sampling plain;
  return {.temperature = greedy ? 0 : generation.temperature.value_or(plain.temperature),
          .top_k = generation.top_k.value_or(plain.top_k),
          .top_p = generation.top_p.value_or(plain.top_p),
          .min_p = generation.min_p.value_or(plain.min_p),
          .repetition_penalty = generation.repetition_penalty.value_or(plain.repetition_penalty),
          .seed = random_seed()};
}

Engine::Ticket::Ticket(std::weak_ptr<Inbox> inbox, std::uint64_t id)
    : inbox_(std::move(inbox)), id_(id) {}

Engine::Ticket::Ticket(Ticket&&) noexcept = default;

Engine::Ticket& Engine::Ticket::operator=(Ticket&& other) noexcept {
  if (this == &other) return *this;
  cancel();
  inbox_ = std::move(other.inbox_);
  id_ = other.id_;
  return *this;
}

Engine::Ticket::~Ticket() { cancel(); }

void Engine::Ticket::cancel() {
  if (const std::shared_ptr<Inbox> inbox = inbox_.lock()) inbox->cancel(id_);
}

Engine::Engine(Model& model, WorkerPool& pool, Tokenizer tokenizer,
               const GenerationConfig& generation, EngineOptions options)
    : tokenizer_(std::move(tokenizer)),
      generation_(generation),
      limits_(model.limits()),
      inbox_(std::make_shared<Inbox>()) {
  require_at_least("max_running", options.max_running, 1);
  require_at_least("max_batch_tokens", options.max_batch_tokens, 1);
  require_at_least("retained_tokens", options.retained_tokens, 0);
  if (const std::optional<Token> eos = tokenizer_.eos()) generation_.eos_tokens.push_back(*eos);
  thread_ = std::thread(&Runner::serve, std::make_unique<Runner>(model, pool, options),
                        std::ref(*inbox_));
}

Engine::~Engine() {
  inbox_->close();
  thread_.join();
}

void Engine::validate(const Request& request) const {
  assay::validate(request, limits_, "max_tokens");
}

Engine::Ticket Engine::submit(Request request, Listener listener) {
  validate(request);
  const int prompt = static_cast<int>(request.prompt.size());
  request.max_new_tokens = request.max_new_tokens.value_or(context_length() - prompt);
  auto task = std::make_unique<Task>(
      Sequence{.tokens = request.prompt, .next_output = request.score_prompt ? 0 : prompt - 1},
      Sampler(request), Output(request, tokenizer_, generation_.eos_tokens), std::move(listener),
      Drafter(prompt));
  return {inbox_, inbox_->submit(std::move(task))};
}

Sampling Engine::default_sampling() const { return assay::default_sampling(generation_); }

int Engine::context_length() const { return limits_.context_length(); }

const Tokenizer& Engine::tokenizer() const { return tokenizer_; }

}  // namespace assay
