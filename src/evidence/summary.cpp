#include "evidence/summary.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

#include "base/spelling.h"
#include "evidence/budgets.h"

namespace assay {
namespace {

double number(const Json& record, const char* pointer) {
  return record.at(Json::json_pointer(pointer));
}

std::string speedup_cell(const Json& record) {
  const Json& own = record["results"]["run_rates"];
  const Json& paired = record["results"]["paired"];
  std::vector<double> ratios(own.size());
  for (std::size_t i = 0; i < own.size(); ++i) {
    ratios[i] = own[i].get<double>() / paired["baseline_run_rates"][i].get<double>();
  }
  const Sample spread(ratios);
  return fmt::format("{} ({:.2f}-{:.2f})", as_ratio(paired["speedup"]["value"]), spread.minimum(),
                     spread.maximum());
}

struct Column {
  const char* heading;
  const char* needs;  ///< The cell is empty if the record has null there.
  std::function<std::string(const Json& record)> cell;
};

Column figure(const char* heading, const char* pointer, Style style) {
  return {heading, pointer, [=](const Json& record) { return style(number(record, pointer)); }};
}

const std::vector<Column>& columns() {
  static const std::vector<Column> kColumns{
      {"Model", "", [](const Json& record) { return record["profile"].get<std::string>(); }},
      {"Verdict", "/baseline", [](const Json& it) { return it["verdict"].get<std::string>(); }},
      figure("Mean KL", "/results/paired/mean_kl/value", as_figure),
      figure("Perplexity", "/results/paired/perplexity_increase_percent/value", as_change),
      figure("Top-1", "/results/paired/top1_agreement/value", as_share),
      {"Same texts", "/results/paired",
       [](const Json& record) {
         return fmt::format("{}/{}", number(record, "/results/paired/identical_texts"),
                            number(record, "/results/paired/texts"));
       }},
      figure("GSM8K", "/results/gsm8k/accuracy/value", as_share),
      figure("Tokens/s", "/results/throughput/output_tokens_per_second", as_figure),
      {"Speedup (range)", "/results/paired", speedup_cell},
      figure("Weights, MiB", "/plan/weight_bytes", [](double it) { return as_whole(it / 0x1p20); }),
      figure("Peak, MiB", "/results/memory/peak_mib", as_whole),
  };
  return kColumns;
}

std::vector<std::vector<std::string>> tabulate(std::span<const Evidence> all) {
  std::vector<std::vector<std::string>> rows(all.size() + 1);
  for (const Column& column : columns()) {
    const auto has_cell = [pointer = Json::json_pointer(column.needs)](const Evidence& it) {
      return it.record.contains(pointer) && !it.record[pointer].is_null();
    };
    if (std::ranges::none_of(all, has_cell)) continue;
    rows.front().emplace_back(column.heading);
    for (std::size_t i = 0; i < all.size(); ++i) {
      rows[i + 1].push_back(has_cell(all[i]) ? column.cell(all[i].record) : "");
    }
  }
  return rows;
}

std::string describe_limit(const Budget& budget, const Json& record) {
  return budget.describe(record["budgets"][budget.name]["limit"]);
}

std::string explain_budget(const Budget& budget, const Json& record, bool failed) {
  const std::string figure = fmt::format("{} is {}", budget.label,
                                         with_interval(budget.estimate_in(record), budget.style));
  const std::string limit = fmt::format("--{}, {}", budget.name, describe_limit(budget, record));
  return failed ? fmt::format("{}, which breaks {}.", figure, limit)
                : fmt::format("{}, which may or may not meet {}; {} would tell.", figure, limit,
                              budget.remedy);
}

/// Empty unless even losing every right answer would pass.
std::string explain_low_accuracy(const Json& record, const Json& baseline) {
  const double points = 100 * number(baseline, "/results/gsm8k/accuracy/value");
  if (points > number(record, "/budgets/max_accuracy_drop/limit")) return {};
  return fmt::format(
      "its GSM8K accuracy is within --max_accuracy_drop of 0, so that budget shows nothing; {} of "
      "its replies are invalid.",
      as_share(number(baseline, "/results/gsm8k/invalid")));
}

std::string explain_flips(const Json& record, const Json& baseline) {
  const Json& flips = record["results"]["paired"]["gsm8k"];
  constexpr const char* kAccuracy = "/results/gsm8k/accuracy/value";
  return fmt::format(
      "GSM8K is {} against the baseline's {}: of {} answers, {} were lost and {} gained. {} "
      "(McNemar's exact test, p = {:.2g}).",
      as_share(number(record, kAccuracy)), as_share(number(baseline, kAccuracy)),
      number(record, "/workload/gsm8k/questions"), flips["lost"].get<int>(),
      flips["gained"].get<int>(),
      flips["noise"] ? "Any difference is within noise" : "The difference is more than noise",
      flips["p_value"].get<double>());
}

/// Empty unless the baseline's rate beside this candidate was far from its rate alone.
std::string explain_drift(const Json& record, const Json& baseline) {
  constexpr double kNotable = 1.15;
  const auto median = [](const Json& rates) {
    return Sample(rates.get<std::vector<double>>()).median();
  };
  const double beside = median(record["results"]["paired"]["baseline_run_rates"]);
  const double alone = median(baseline["results"]["run_rates"]);
  if (std::max(beside / alone, alone / beside) < kNotable) return {};
  return fmt::format(
      "the machine's speed drifted: the baseline gave {} tokens/s beside it, and {} alone. Go by "
      "the speedup, not by rates or latencies.",
      as_figure(beside), as_figure(alone));
}

std::vector<Summary::Fact> describe_conditions(const Json& record) {
  const auto text = [&](const char* pointer, const char* otherwise = "") {
    const Json& value = record.at(Json::json_pointer(pointer));
    return value.is_null() ? otherwise : printable(value.get<std::string>());
  };
  const double requests = number(record, "/workload/speed/prompts");
  std::vector<std::string> limits;
  for (const Budget& budget : budgets()) {
    if (!record["budgets"].contains(budget.name)) continue;
    limits.push_back(fmt::format("{} {}", budget.label, describe_limit(budget, record)));
  }
  return {
      {"Budgets", fmt::to_string(fmt::join(limits, ", "))},
      {"Quality", fmt::format("{} tokens of {}", number(record, "/results/quality/tokens"),
                              text("/workload/text/dataset", "the baseline's own text"))},
      {"Speed",
       fmt::format("{} of {} from {}, {} at once; {} prompt and {} output tokens a run",
                   count_of(number(record, "/workload/speed/recorded_runs"), "run"),
                   count_of(requests, "request"), text("/workload/speed/dataset", "random prompts"),
                   std::min(requests, number(record, "/workload/speed/max_concurrency")),
                   number(record, "/workload/speed/input_tokens"),
                   number(record, "/workload/speed/output_tokens"))},
      {"Machine",
       fmt::format("{}, {}, {}; assay {}", text("/hardware/processor"), text("/hardware/isa"),
                   count_of(number(record, "/hardware/threads"), "thread"),
                   text("/software/assay"))},
  };
}

/// Nothing in a code span is markup, a link or a mention.
std::string code_span(std::string text) {
  std::ranges::replace(text, '`', '\'');
  return "`" + text + "`";
}

}  // namespace

Summary::Summary(std::span<const Evidence> all)
    : table(tabulate(all)), conditions(describe_conditions(all.back().record)) {
  const Json& baseline = all.front().record;
  conditions.insert(conditions.begin(),
                    {"Model", printable(baseline["artifact"]["model"].get<std::string>())});
  const auto remark = [&](const Evidence& about, std::string sentence) {
    if (!sentence.empty()) remarks.emplace_back(about.profile(), std::move(sentence));
  };
  const bool has_gsm8k = !baseline["results"]["gsm8k"].is_null();
  if (has_gsm8k) remark(all.front(), explain_low_accuracy(all.back().record, baseline));
  std::size_t passed = 0;
  for (const Evidence& candidate : all.subspan(1)) {
    const Json& record = candidate.record;
    passed += record["verdict"] == name_of(Verdict::kPass) ? 1 : 0;
    for (const Budget& budget : budgets()) {
      if (!record["budgets"].contains(budget.name)) continue;
      const Json& verdict = record["budgets"][budget.name]["verdict"];
      if (verdict == name_of(Verdict::kPass)) continue;
      remark(candidate, explain_budget(budget, record, verdict == name_of(Verdict::kFail)));
    }
    if (has_gsm8k) remark(candidate, explain_flips(record, baseline));
    remark(candidate, explain_drift(record, baseline));
  }
  all_passed = passed == all.size() - 1;
  headline = fmt::format("{} of {} passed", passed, count_of(all.size() - 1, "candidate"));
}

std::string Summary::markdown() const {
  std::string text =
      fmt::format("**{}**\n\n| {} |\n|:--|:--|", headline, fmt::join(table.front(), " | "));
  for (std::size_t i = 2; i < table.front().size(); ++i) text += "--:|";
  text += '\n';
  for (const std::vector<std::string>& row : std::span(table).subspan(1)) {
    text += fmt::format("| {} | {} |\n", code_span(row.front()),
                        fmt::join(std::span(row).subspan(1), " | "));
  }
  if (!remarks.empty()) text += '\n';
  for (const auto& [profile, sentence] : remarks) {
    text += fmt::format("- {}: {}\n", code_span(profile), sentence);
  }
  text += "\n<details><summary>Conditions</summary>\n\n";
  for (const auto& [label, value] : conditions) {
    text += fmt::format("- {}: {}\n", label, code_span(value));
  }
  return text + "\n</details>\n";
}

}  // namespace assay
