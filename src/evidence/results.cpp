#include "evidence/results.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "evidence/budgets.h"

namespace assay {
namespace {

std::vector<double> rates_of(const std::vector<Run>& runs) {
  std::vector<double> rates;
  rates.reserve(runs.size());
  for (const Run& run : runs) rates.push_back(LoadFigures(run).output_tokens_per_second());
  return rates;
}

/// The geometric mean of the ratios within pairs of runs.
Estimate speedup(const Trial& trial) {
  const std::vector<double> own = rates_of(trial.runs);
  const std::vector<double> baseline = rates_of(trial.baseline_runs);
  std::vector<Cluster> pairs(own.size());
  for (std::size_t i = 0; i < own.size(); ++i) pairs[i] = {std::log(own[i] / baseline[i])};
  return clustered_mean(pairs).through([](double it) { return std::exp(it); });
}

Json describe_accuracy(const Workload& workload, const Trial& trial) {
  if (workload.questions.empty()) return nullptr;
  const gsm8k::Marks marks = mark(workload, trial);
  return {{"accuracy", to_json(marks.accuracy())}, {"invalid", marks.invalid_share()}};
}

Json describe_flips(const Workload& workload, const Trial& trial, const Trial& baseline) {
  if (workload.questions.empty()) return nullptr;
  const std::vector<bool> before = mark(workload, baseline).right;
  const std::vector<bool> after = mark(workload, trial).right;
  Flips flips{before.size()};
  for (std::size_t i = 0; i < flips.items; ++i) {
    if (before[i] != after[i]) ++(before[i] ? flips.lost : flips.gained);
  }
  const Estimate points = flips.net_loss().through([](double share) { return 100 * share; });
  return {{"lost", flips.lost},
          {"gained", flips.gained},
          {"p_value", flips.p_value()},
          {"noise", flips.is_noise()},
          {"accuracy_drop_points", to_json(points)}};
}

Json describe_pairs(const Workload& workload, const Trial& trial, const Trial& baseline) {
  const Divergence divergence(trial.quality.scores, baseline.quality.scores);
  Json percentiles;
  for (const auto& [name, percent] : kDivergencePercentiles) {
    percentiles[name] = divergence.kl.percentile(percent);
  }
  std::size_t identical = 0;
  for (std::size_t i = 0; i < workload.prompts.size(); ++i) {
    identical += trial.quality.texts[i].tokens == baseline.quality.texts[i].tokens ? 1 : 0;
  }
  return {{"mean_kl", to_json(divergence.mean_kl)},
          {"kl_percentiles", percentiles},
          {"top1_agreement", to_json(divergence.top1_agreement)},
          {"perplexity_increase_percent", to_json(divergence.perplexity_increase_percent)},
          {"texts", workload.prompts.size()},
          {"identical_texts", identical},
          {"gsm8k", describe_flips(workload, trial, baseline)},
          {"baseline_run_rates", rates_of(trial.baseline_runs)},
          {"speedup", to_json(speedup(trial))}};
}

double mebibytes(std::size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

Json describe_results(const Workload& workload, const Trial& trial, const Trial* baseline) {
  const auto perplexity_of = [](const Trial& it) {
    return to_json(perplexity(it.quality.scores))["value"].get<double>();
  };
  const LoadFigures load = pooled(trial.runs);
  return {
      {"successful", load.completed},
      {"failed", load.failed},
      {"quality",
       {{"metric", "perplexity"},
        {"value", perplexity_of(trial)},
        {"bf16_delta", baseline ? perplexity_of(trial) - perplexity_of(*baseline) : 0},
        {"passages", workload.passages.size()},
        {"tokens", count_scored(workload.passages)}}},
      {"gsm8k", describe_accuracy(workload, trial)},
      {"throughput",
       {{"requests_per_second", load.requests_per_second()},
        {"output_tokens_per_second", load.output_tokens_per_second()},
        {"total_tokens_per_second", load.total_tokens_per_second()}}},
      {"run_rates", rates_of(trial.runs)},
      {"latency",
       {{"mean_ttft_ms", load.ttft_ms.mean()},
        {"p99_ttft_ms", load.ttft_ms.percentile(99)},
        {"mean_tpot_ms", load.tpot_ms.mean()},
        {"p99_tpot_ms", load.tpot_ms.percentile(99)}}},
      {"memory",
       {{"idle_mib", mebibytes(trial.memory.idle)},
        {"loaded_mib", mebibytes(trial.memory.loaded)},
        {"peak_mib", mebibytes(trial.memory.peak)}}},
      {"paired", baseline ? describe_pairs(workload, trial, *baseline) : Json()},
  };
}

Json describe_load(const Workload& workload) {
  std::size_t input_tokens = 0;
  std::size_t output_tokens = 0;
  for (const Item& item : workload.timed) {
    input_tokens += item.request.prompt.size();
    output_tokens += item.request.max_new_tokens.value();
  }
  return {{"prompts", workload.timed.size()},    {"input_tokens", input_tokens},
          {"output_tokens", output_tokens},      {"max_concurrency", workload.concurrency},
          {"warmup_runs", workload.warmup_runs}, {"recorded_runs", workload.recorded_runs}};
}

LoadFigures pooled(const std::vector<Run>& runs) {
  return LoadFigures(std::vector<std::span<const Trace>>(runs.begin(), runs.end()));
}

gsm8k::Marks mark(const Workload& workload, const Trial& trial) {
  std::vector<gsm8k::Question> questions;
  std::vector<std::string> replies;
  for (std::size_t i = 0; i < workload.questions.size(); ++i) {
    questions.push_back({.label = workload.questions[i].label});
    replies.push_back(trial.quality.answers[i].text);
  }
  return {questions, replies};
}

}  // namespace assay
