#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/draft_price.h"
#include "engine/inbox.h"

namespace assay {

/// The engine's thread: it owns the tasks and steps the model.
class Runner {
 public:
  Runner(Model& model, WorkerPool& pool, const EngineOptions& options);

  /// Returns when `inbox` is closed and every task has had its last update.
  void serve(Inbox& inbox);

 private:
  /// One row of logits, and what came of it.
  struct Row {
    Task* task;
    int position;                       ///< Of the token that it predicts.
    std::optional<Token> guess;         ///< The drafted token that it follows, if any.
    std::optional<ScoredToken> result;  ///< Unset if the logits were not finite, or not used.

    bool scores_prompt() const;
    void evaluate(std::span<float> logits, LogitScratch& scratch);
  };

  void step();
  std::vector<Row> run(const Step& step);
  void evaluate(std::span<Row> rows, std::size_t first, std::size_t count);
  bool take_likeliest(std::span<Row> rows, std::size_t first, std::size_t count);
  static bool holds(std::span<const Row> rows, std::size_t index);
  static void record(Row& row);
  void draft(const Step& step);
  void cancel(TaskId id);
  void report(Task& task);

  Model& model_;
  WorkerPool& pool_;
  EngineOptions options_;
  PageCache cache_;
  Scheduler scheduler_;
  DraftPrice draft_price_;
  std::vector<LogitScratch> scratch_;  ///< One for each worker.
  std::map<TaskId, std::unique_ptr<Task>> tasks_;
};

}  // namespace assay
