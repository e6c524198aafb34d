#include "engine/runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <iterator>
#include <utility>

namespace assay {
namespace {

// Each call for logits reads the whole LM head, and each row takes up to a megabyte.
constexpr std::size_t kRowsAtOnce = 64;

Task& task_of(Sequence* sequence) { return static_cast<Task&>(*sequence); }

DraftPrice::Load load_of(const Step& step) {
  DraftPrice::Load load{.sequences = static_cast<int>(step.sequences.size())};
  for (const Sequence* sequence : step.sequences) {
    load.drafted += static_cast<int>(sequence->draft.size());
  }
  load.has_prompts = std::ssize(step.batch.tokens) > load.sequences + load.drafted;
  return load;
}

}  // namespace

bool Runner::Row::scores_prompt() const { return position < std::ssize(task->tokens); }

void Runner::Row::evaluate(std::span<float> logits, LogitScratch& scratch) {
  result = scores_prompt() ? task->sampler.score(logits, task->tokens[position], scratch)
                           : task->sampler.sample(logits, scratch);
}

Runner::Runner(Model& model, WorkerPool& pool, const EngineOptions& options)
    : model_(model),
      pool_(pool),
      options_(options),
      cache_({.capacity = model.limits().cache_pages,
              .retained = options.retained_tokens / kPageTokens,
              .share = options.share_prefixes}),
      scheduler_(cache_, options.max_running, options.max_batch_tokens),
      scratch_(pool.size(), LogitScratch(model.limits().vocabulary)) {}

void Runner::serve(Inbox& inbox) {
  while (true) {
    if (tasks_.empty()) inbox.wait();
    Inbox::Mail mail = inbox.take();
    for (std::unique_ptr<Task>& task : mail.submitted) {
      scheduler_.add(*task);
      const TaskId id = task->id;
      tasks_.emplace(id, std::move(task));
    }
    for (const TaskId id : mail.cancelled) cancel(id);

    if (!mail.closed) {
      if (!tasks_.empty()) step();
    } else if (tasks_.empty()) {
      return;
    } else {
      while (!tasks_.empty()) cancel(tasks_.begin()->first);
    }
  }
}

void Runner::step() {
  const Step step = scheduler_.schedule();
  try {
    const auto start = std::chrono::steady_clock::now();
    std::vector<Row> rows = run(step);
    draft_price_.observe(load_of(step), std::chrono::steady_clock::now() - start);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (holds(rows, i)) record(rows[i]);
    }
    scheduler_.commit(step);
    if (options_.speculate) draft(step);
  } catch (const std::exception& error) {
    for (Sequence* sequence : step.sequences) {
      task_of(sequence).output.end(Finish::kFailed, error.what());
    }
  }
  for (Sequence* sequence : step.sequences) report(task_of(sequence));
}

std::vector<Runner::Row> Runner::run(const Step& step) {
  for (const auto [from, to] : step.copies) model_.copy_page(from, to);
  model_.forward(step.batch);

  std::vector<Row> rows;
  for (std::size_t i = 0; i < step.sequences.size(); ++i) {
    Task& task = task_of(step.sequences[i]);
    int position = task.next_output;
    for (auto known = step.batch.segments[i].outputs - std::ssize(task.draft); known > 0; --known) {
      rows.push_back({.task = &task, .position = ++position});
    }
    for (const Token guess : task.draft) {
      rows.push_back({.task = &task, .position = ++position, .guess = guess});
    }
  }
  for (std::size_t first = 0; first < rows.size(); first += kRowsAtOnce) {
    const std::size_t count = std::min(kRowsAtOnce, rows.size() - first);
    if (!take_likeliest(rows, first, count)) evaluate(rows, first, count);
  }
  return rows;
}

/// Spares a GPU from sending whole rows of logits, if that is all they are for.
bool Runner::take_likeliest(std::span<Row> rows, std::size_t first, std::size_t count) {
  const auto is_greedy = [](const Row& row) { return row.task->sampler.wants_likeliest(); };
  if (!std::ranges::all_of(rows.subspan(first, count), is_greedy)) return false;
  const auto tokens = model_.likeliest(static_cast<int>(first), static_cast<int>(count));
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] >= 0 && holds(rows, first + i)) rows[first + i].result = ScoredToken{{tokens[i]}};
  }
  return !tokens.empty();
}

// Scoring changes nothing, so only the rows of a draft depend on others. A worker takes them in
// order, with the row before them.
void Runner::evaluate(std::span<Row> rows, std::size_t first, std::size_t count) {
  const std::span<float> logits = model_.logits(static_cast<int>(first), static_cast<int>(count));
  const std::size_t vocabulary = logits.size() / count;
  const auto starts_run = [&](std::size_t index) {
    return index == 0 || !rows[first + index].guess;
  };
  pool_.for_each(count, [&](std::size_t start, int worker) {
    if (!starts_run(start)) return;
    for (std::size_t index = start; index < count; ++index) {
      if (index > start && starts_run(index)) return;
      if (!holds(rows, first + index)) return;
      rows[first + index].evaluate(logits.subspan(index * vocabulary, vocabulary),
                                   scratch_[worker]);
    }
  });
}

/// Whether a row follows the tokens that were in fact chosen.
bool Runner::holds(std::span<const Row> rows, std::size_t index) {
  if (!rows[index].guess) return true;
  const std::optional<ScoredToken>& chosen = rows[index - 1].result;
  return chosen && chosen->token == rows[index].guess;
}

void Runner::record(Row& row) {
  Task& task = *row.task;
  if (task.output.ended()) return;
  if (!row.result) {
    task.output.end(Finish::kFailed,
                    fmt::format("the model's logits after {} tokens are infinite or NaN; its "
                                "weights may be damaged, or may overflow at this precision",
                                row.position));
  } else if (row.scores_prompt()) {
    task.output.add_prompt_score(std::move(*row.result));
  } else {
    task.tokens.push_back(row.result->token);
    task.output.add_token(std::move(*row.result));
  }
}

/// Prepares the next step, which is taken to have as many sequences as this one.
void Runner::draft(const Step& step) {
  const double price =
      options_.draft_price.value_or(draft_price_.among(static_cast<int>(step.sequences.size())));
  for (Sequence* sequence : step.sequences) {
    Task& task = task_of(sequence);
    if (task.output.ended()) continue;
    task.draft = task.drafter.draft(task.tokens, task.output.tokens_left() - 1, price);
  }
}

void Runner::cancel(TaskId id) {
  const auto found = tasks_.find(id);
  if (found == tasks_.end()) return;
  found->second->output.end(Finish::kCancelled);
  report(*found->second);
}

/// Tells the listener what is new, and destroys a task that has ended.
void Runner::report(Task& task) {
  if (!task.output.has_update()) return;
  Update update = task.output.take_update();
  update.cached_tokens = task.cached_tokens.value_or(0);
  const bool ended = update.finish.has_value();
  task.listener(std::move(update));
  if (!ended) return;
  scheduler_.remove(task);
  tasks_.erase(TaskId{task.id});
}

}  // namespace assay
