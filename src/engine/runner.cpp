#include "engine/runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <iterator>
#include <utility>

namespace assay {
namespace {

// Each call for logits reads the whole LM head, and each row takes up to a megabyte.
constexpr int kRowsAtOnce = 64;

Task& task_of(Sequence* sequence) { return static_cast<Task&>(*sequence); }

}  // namespace

bool Runner::Row::scores_prompt() const { return position < std::ssize(task->tokens); }

Runner::Runner(Model& model, WorkerPool& pool, const EngineOptions& options)
    : model_(model),
      pool_(pool),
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
    std::vector<Row> rows = run(step);
    scheduler_.commit(step);
    for (Row& row : rows) record(row);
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
    for (int output = 0; output < step.batch.segments[i].outputs; ++output) {
      rows.push_back({.task = &task, .position = task.next_output + output + 1});
    }
  }
  const int total = static_cast<int>(rows.size());
  for (int first = 0; first < total; first += kRowsAtOnce) {
    const int count = std::min(kRowsAtOnce, total - first);
    evaluate(std::span(rows).subspan(first, count), model_.logits(first, count));
  }
  return rows;
}

// A task has at most one row to sample, and scoring changes nothing, so rows are independent.
void Runner::evaluate(std::span<Row> rows, std::span<float> logits) {
  const std::size_t vocabulary = logits.size() / rows.size();
  pool_.for_each(rows.size(), [&](std::size_t index, int worker) {
    Row& row = rows[index];
    Task& task = *row.task;
    const std::span<float> values = logits.subspan(index * vocabulary, vocabulary);
    row.result = row.scores_prompt()
                     ? task.sampler.score(values, task.tokens[row.position], scratch_[worker])
                     : task.sampler.sample(values, scratch_[worker]);
  });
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
