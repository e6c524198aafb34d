#include "engine/scheduler.h"

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

namespace assay {
namespace {

// A sequence waits one step to copy this many tokens; fewer are sooner computed again.
constexpr int kTokensWorthWaitingFor = 8;

}  // namespace

Scheduler::Scheduler(PageCache& cache, int max_running, int max_batch_tokens)
    : cache_(cache), max_running_(max_running), max_batch_tokens_(max_batch_tokens) {}

void Scheduler::add(Sequence& sequence) { waiting_.push_back(&sequence); }

void Scheduler::remove(Sequence& sequence) {
  if (std::erase(running_, &sequence) == 0) std::erase(waiting_, &sequence);
  cache_.release(sequence.table);
}

Step Scheduler::schedule() {
  Step step;
  continue_running(step);
  start_waiting(step);
  add_drafts(step);
  return step;
}

void Scheduler::commit(const Step& step) {
  for (std::size_t i = 0; i < step.sequences.size(); ++i) {
    const Segment& segment = step.batch.segments[i];
    Sequence& sequence = *step.sequences[i];
    sequence.next_output += segment.outputs - static_cast<int>(sequence.draft.size());
    if (!sequence.draft.empty()) {
      const int right = static_cast<int>(sequence.tokens.size()) - 1 - sequence.table.tokens;
      const auto confirmed = std::span(sequence.draft).first(std::max(right, 0));
      sequence.next_output += cache_.extend(sequence.table, confirmed);
      sequence.draft.clear();
    }
    cache_.commit(sequence.table, segment.position);
  }
}

// The budget covers them all: each had a token in the last step, and only the last can want more.
void Scheduler::continue_running(Step& step) {
  while (step.sequences.size() < running_.size()) {
    if (!advance(*running_[step.sequences.size()], step)) preempt_youngest();
  }
}

void Scheduler::start_waiting(Step& step) {
  std::vector<Sequence*> deferred;  // They keep their places in the queue and in the batch.
  while (!waiting_.empty() && budget(step) > 0 &&
         std::ssize(running_) + std::ssize(deferred) < max_running_) {
    Sequence& sequence = *waiting_.front();
    // Matching reads the whole prompt, so it is not repeated while the cache stays too full.
    if (sequence.pages_needed > cache_.available()) break;
    PageCache::Match match = cache_.match(std::span(sequence.tokens).first(sequence.next_output));
    sequence.pages_needed = cache_.pages_needed(match, static_cast<int>(sequence.tokens.size()));
    if (sequence.pages_needed > cache_.available()) break;

    waiting_.pop_front();
    if (match.pending_tokens >= kTokensWorthWaitingFor) {
      deferred.push_back(&sequence);
      continue;
    }
    sequence.table = cache_.adopt(std::move(match), step.copies);
    sequence.pages_needed = 0;
    if (!sequence.cached_tokens) sequence.cached_tokens = sequence.table.tokens;
    running_.push_back(&sequence);
    advance(sequence, step);
  }
  waiting_.insert(waiting_.begin(), deferred.begin(), deferred.end());
}

/// Adds the sequence's next tokens to the step, unless there is no page for any.
bool Scheduler::advance(Sequence& sequence, Step& step) {
  const int position = sequence.table.tokens;
  const auto rest = std::span(sequence.tokens).subspan(position);
  const int count =
      cache_.extend(sequence.table, rest.first(std::min<std::size_t>(rest.size(), budget(step))));
  if (count == 0) return false;
  step.sequences.push_back(&sequence);
  step.batch.tokens.insert(step.batch.tokens.end(), rest.begin(), rest.begin() + count);
  step.batch.segments.push_back({.position = position,
                                 .tokens = count,
                                 .outputs = std::max(0, position + count - sequence.next_output),
                                 .pages = sequence.table.pages});
  return true;
}

void Scheduler::add_drafts(Step& step) const {
  auto end = step.batch.tokens.begin();
  for (std::size_t i = 0; i < step.sequences.size(); ++i) {
    Sequence& sequence = *step.sequences[i];
    Segment& segment = step.batch.segments[i];
    const bool caught_up = sequence.table.tokens == std::ssize(sequence.tokens);
    const int room = caught_up ? std::min(sequence.table.room(), budget(step)) : 0;
    const int count = std::min(room, static_cast<int>(sequence.draft.size()));
    sequence.draft.resize(count);
    end = step.batch.tokens.insert(end + segment.tokens, sequence.draft.begin(),
                                   sequence.draft.end()) +
          count;
    segment.tokens += count;
    segment.outputs += count;
  }
}

void Scheduler::preempt_youngest() {
  cache_.release(running_.back()->table);
  waiting_.push_front(running_.back());
  running_.pop_back();
}

int Scheduler::budget(const Step& step) const {
  return max_batch_tokens_ - static_cast<int>(step.batch.tokens.size());
}

}  // namespace assay
