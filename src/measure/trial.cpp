#include "measure/trial.h"

#include <memory>
#include <utility>

#include "measure/engine_load.h"
#include "measure/memory_watch.h"
#include "measure/own_text.h"

namespace assay {
namespace {

constexpr int kUntimedConcurrency = 64;

/// A loaded model. Each job gets an engine of its own, so none finds another's prompts cached.
class Subject {
 public:
  Subject(const Preflight& preflight, WorkerPool& pool)
      : preflight_(preflight), pool_(pool), model_(preflight.plan.load(pool)) {}

  Engine engine(int concurrency = kUntimedConcurrency) {
    return {
        *model_, pool_, preflight_.tokenizer, preflight_.generation, {.max_running = concurrency}};
  }

  Run time(const Workload& workload, Progress& progress) {
    return run(workload.timed, workload.concurrency, progress).traces;
  }

  void warm_up(const Workload& workload) {
    Progress progress("warming up", workload.warmup_runs * workload.timed.size(), "requests");
    for (int i = 0; i < workload.warmup_runs; ++i) time(workload, progress);
  }

  Quality quality(const Workload& workload, Subject* baseline) {
    Model* const reference = baseline ? baseline->model_.get() : nullptr;
    return {score_passages(workload.passages, *model_, reference, pool_).model,
            reply(workload.prompts, "writing"), reply(workload.questions, "GSM8K")};
  }

 private:
  EngineLoad run(const std::vector<Item>& items, int concurrency, Progress& progress) {
    std::vector<Request> requests;
    requests.reserve(items.size());
    for (const Item& item : items) requests.push_back(item.request);
    Engine fresh = engine(concurrency);
    EngineLoad load = run_load(fresh, requests, concurrency, progress);
    load.require_success();
    return load;
  }

  std::vector<Reply> reply(const std::vector<Item>& items, std::string job) {
    Progress progress(std::move(job), items.size(), "replies");
    EngineLoad load = run(items, kUntimedConcurrency, progress);
    std::vector<Reply> replies(items.size());
    for (std::size_t i = 0; i < items.size(); ++i) {
      replies[i] = {std::move(load.tokens[i]), std::move(load.traces[i].text)};
    }
    return replies;
  }

  const Preflight& preflight_;
  WorkerPool& pool_;
  std::unique_ptr<Model> model_;
};

/// No other model may be loaded.
Subject load_and_warm_up(const Preflight& preflight, const Workload& workload, WorkerPool& pool,
                         Memory& memory) {
  MemoryWatch watch(preflight.plan.platform());
  memory.idle = watch.settle();
  Subject subject(preflight, pool);
  memory.loaded = watch.settle();
  subject.warm_up(workload);
  memory.peak = watch.peak();
  return subject;
}

}  // namespace

Trial try_baseline(const Preflight& baseline, Workload& workload, std::optional<int> max_tokens,
                   WorkerPool& pool) {
  Trial trial;
  Subject subject = load_and_warm_up(baseline, workload, pool, trial.memory);
  {
    Progress progress("timing", workload.recorded_runs * workload.timed.size(), "requests");
    for (int i = 0; i < workload.recorded_runs; ++i) {
      trial.runs.push_back(subject.time(workload, progress));
    }
  }
  if (workload.passages.empty()) {
    Engine engine = subject.engine();
    workload.passages = generate_passages(engine, baseline, max_tokens);
  }
  trial.quality = subject.quality(workload, nullptr);
  return trial;
}

Trial try_candidate(const Preflight& candidate, const Preflight& baseline, const Workload& workload,
                    WorkerPool& pool) {
  Trial trial;
  Subject subject = load_and_warm_up(candidate, workload, pool, trial.memory);
  Subject reference(baseline, pool);
  reference.warm_up(workload);
  {
    // In the order AB BA AB..., so that a machine that drifts favours neither.
    Progress progress("timing", 2 * workload.recorded_runs * workload.timed.size(), "requests");
    for (int turn = 1; turn <= 2 * workload.recorded_runs; ++turn) {
      const bool own = turn / 2 % 2 == 1;
      (own ? trial.runs : trial.baseline_runs)
          .push_back((own ? subject : reference).time(workload, progress));
    }
  }
  trial.quality = subject.quality(workload, &reference);
  return trial;
}

Quality replay_quality(const Preflight& model, const Preflight* baseline, const Workload& workload,
                       WorkerPool& pool) {
  const auto reference = baseline ? std::make_unique<Subject>(*baseline, pool) : nullptr;
  return Subject(model, pool).quality(workload, reference.get());
}

}  // namespace assay
