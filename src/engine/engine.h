#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "base/worker_pool.h"
#include "checkpoint/generation_config.h"
#include "engine/request.h"
#include "models/model.h"
#include "text/tokenizer.h"

namespace assay {

struct EngineOptions {
  int max_running = 256;       ///< Sequences in one batch; the rest wait.
  int max_batch_tokens = 512;  ///< Tokens in one forward pass; longer prompts go in chunks.
  bool share_prefixes = true;
  bool speculate = false;  ///< Guess tokens ahead, and check them in the same forward pass.
  std::optional<double> draft_price;  ///< See DraftPrice, which learns it if it is unset.
  /// The cache takes more memory only while it holds at most this many tokens of ended requests.
  int retained_tokens = 16384;
};

/// The model's own recommendation, with a fresh random seed.
Sampling default_sampling(const GenerationConfig& generation);

class Inbox;

/// Runs requests on a model, in continuous batches, on a thread of its own. Thread-safe.
class Engine {
 public:
  /// Called on the engine's thread, so it must not block or throw.
  using Listener = std::function<void(Update)>;

  /// Cancels its request, if that is still running, when destroyed. May outlive the engine.
  class Ticket {
   public:
    Ticket(Ticket&&) noexcept;
    Ticket& operator=(Ticket&&) noexcept;
    ~Ticket();

   private:
    friend class Engine;
    Ticket(std::weak_ptr<Inbox> inbox, std::uint64_t id);
    void cancel();

    std::weak_ptr<Inbox> inbox_;
    std::uint64_t id_;
  };

  /// `model` and `pool` must outlive the engine.
  Engine(Model& model, WorkerPool& pool, Tokenizer tokenizer, const GenerationConfig& generation,
         EngineOptions options = {});
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  /// Ends every request as cancelled.
  ~Engine();

  /// Refuses a request that cannot run, naming the parameter.
  void validate(const Request& request) const;

  /// Validates, then queues. `listener` gets exactly one update with `finish` set, its last.
  [[nodiscard]] Ticket submit(Request request, Listener listener);

  Sampling default_sampling() const;

  /// The most tokens, prompt and output together, in one request.
  int context_length() const;

  const Tokenizer& tokenizer() const;

 private:
  Tokenizer tokenizer_;
  GenerationConfig generation_;
  Model::Limits limits_;
  std::shared_ptr<Inbox> inbox_;
  std::thread thread_;
};

}  // namespace assay
