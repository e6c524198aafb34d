#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "backend/batch.h"
#include "engine/page_cache.h"

namespace assay {

/// What the scheduler knows of a request.
struct Sequence {
  std::vector<Token> tokens;  ///< The owner appends one whenever all of them have been computed.
  /// Logits are wanted from this position on, so the cache can only stand in for those before it.
  int next_output = 0;
  /// Guesses at what follows `tokens`. A step cuts them to those that it computes too, and after it
  /// the owner may append a token for each guess that was right.
  std::vector<Token> draft;

  PageTable table;
  std::optional<int> cached_tokens;  ///< Found in the cache when the sequence first ran.
  int pages_needed = 0;              ///< When it last failed to start.
};

/// The work of one step: the copies, in order, and then the forward pass.
struct Step {
  std::vector<PageCopy> copies;
  Batch batch;
  std::vector<Sequence*> sequences;  ///< One for each segment.
};

/// Decides which tokens each forward pass computes, and in which pages.
///
/// Sequences run in the order in which they started. One starts only when the prompts before it are
/// wholly scheduled, so that order puts decodes first. Preemption takes from the other end, so the
/// first always advances.
///
/// Drafts take only what is left over: of the batch, and of a page that their sequence holds
/// anyway. The cache learns of a drafted token once it has proved right, so a wrong one needs no
/// undoing.
class Scheduler {
 public:
  Scheduler(PageCache& cache, int max_running, int max_batch_tokens);

  /// `sequence` must fit in an empty cache, and stay where it is until it is removed.
  void add(Sequence& sequence);
  void remove(Sequence& sequence);

  /// Not empty if there is any sequence. Append the step's new tokens and commit it, or else remove
  /// all of its sequences, before any other call.
  Step schedule();
  void commit(const Step& step);

 private:
  void continue_running(Step& step);
  void start_waiting(Step& step);
  bool advance(Sequence& sequence, Step& step);
  void add_drafts(Step& step) const;
  void preempt_youngest();
  int budget(const Step& step) const;

  PageCache& cache_;
  int max_running_;
  int max_batch_tokens_;
  std::vector<Sequence*> running_;
  std::deque<Sequence*> waiting_;
};

}  // namespace assay
