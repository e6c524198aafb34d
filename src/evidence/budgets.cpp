#include "evidence/budgets.h"

#include <array>
#include <limits>
#include <nlohmann/json.hpp>

namespace assay {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr const char* kMoreText = "more text (--max_tokens, --dataset)";

// On the baseline's own text, a KL of 0.05 is a perplexity 5% higher: the two defaults agree.
constexpr std::array<Budget, 5> kBudgets{{
    {"max_kl", "/mean_kl", "mean KL", as_figure, "", 0.05, 1e3, "Mean KL divergence, in nats",
     kMoreText},
    {"max_ppl_increase", "/perplexity_increase_percent", "perplexity change", as_change, "%", 5,
     1e9, "Rise in perplexity, in percent", kMoreText},
    {"min_top1_agreement", "/top1_agreement", "top-1 agreement", as_share, "%", std::nullopt, 1,
     "Share of tokens with the baseline's first choice, from 0 to 1", kMoreText},
    {"max_accuracy_drop", "/gsm8k/accuracy_drop_points", "GSM8K accuracy drop", as_points,
     " points", 5, 100, "Fall in GSM8K accuracy, in percentage points",
     "more questions (--num_questions)"},
    {"min_speedup", "/speedup", "speedup", as_ratio, "x", std::nullopt, 1e3,
     "Output tokens per second, as a multiple of the baseline's", "more runs (--runs)"},
}};

}  // namespace

std::string_view name_of(Verdict verdict) {
  constexpr std::array kNames{"pass", "inconclusive", "fail"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

Verdict Budget::judge(Estimate estimate, double limit) const {
  const auto within = [&](double value) { return is_maximum() ? value <= limit : value >= limit; };
  if (within(estimate.low) != within(estimate.high)) return Verdict::kInconclusive;
  return within(estimate.low) ? Verdict::kPass : Verdict::kFail;
}

Estimate Budget::estimate_in(const Json& record) const {
  const Json::json_pointer pointer(std::string("/results/paired") + figure);
  return record.contains(pointer) ? to_estimate(record[pointer])
                                  : Estimate{0, -kInfinity, kInfinity};
}

std::span<const Budget> budgets() { return kBudgets; }

Json to_json(Estimate estimate) {
  const auto end = [](double value) { return std::isfinite(value) ? Json(value) : Json(); };
  return {{"value", std::min(estimate.value, std::numeric_limits<double>::max())},
          {"low", end(estimate.low)},
          {"high", end(estimate.high)}};
}

Estimate to_estimate(const Json& json) {
  return {json["value"], json["low"].is_null() ? -kInfinity : json["low"].get<double>(),
          json["high"].is_null() ? kInfinity : json["high"].get<double>()};
}

}  // namespace assay
