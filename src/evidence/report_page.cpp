#include "evidence/report_page.h"

#include <algorithm>
#include <map>

#include "evidence/budgets.h"
#include "evidence/chart.h"
#include "evidence/evidence_folder.h"
#include "evidence/results.h"
#include "evidence/summary.h"
#include "text/utf8.h"

namespace assay {
namespace {

using All = std::span<const Evidence>;
using Cells = std::vector<std::string>;

constexpr std::string_view kStyleSheet =
#include "report.css.inc"
    ;

Html badge(std::string_view verdict) { return Html(R"(<b class="badge {0}">{0}</b>)", verdict); }

Html table(const Cells& headings, const Html& rows, std::string_view kind = "figures") {
  Html head;
  for (const std::string& heading : headings) head += Html("<th>{}</th>", heading);
  return Html(R"(<div class="scroll"><table class="{}"><tr>{}</tr>{}</table></div>)", kind, head,
              rows);
}

Html row(const Html& start, std::span<const std::string> cells) {
  Html html = start;
  for (const std::string& cell : cells) html += Html("<td>{}</td>", cell);
  return Html("<tr>{}</tr>\n", html);
}

Html verdicts(const Summary& summary) {
  Html rows;
  for (int model = 0; model + 1 < std::ssize(summary.table); ++model) {
    const Cells& cells = summary.table[model + 1];
    rows += row(Html(R"(<td><i class="{}"></i>{}</td><td>{}</td>)", colour_class(model), cells[0],
                     model == 0 ? Html() : badge(cells[1])),
                std::span(cells).subspan(2));
  }
  Html remarks;
  for (const auto& [profile, text] : summary.remarks)
    remarks += Html("<li><b>{}</b>: {}", profile, text);
  Html conditions;
  for (const auto& [label, value] : summary.conditions)
    conditions += Html("<dt>{}<dd>{}", label, value);
  return Html("{}<ul>{}</ul><dl>{}</dl>", table(summary.table.front(), rows), remarks, conditions);
}

Html trade_offs(All all) {
  const Chart::Axis divergence{"mean KL (lower is better)", Chart::Scale::kLogarithmic};
  Chart by_speed("Quality against speed", {"output tokens/s, times the baseline's"}, divergence);
  Chart by_size("Quality against size", {"weights, MiB"}, divergence);
  for (int model = 1; model < std::ssize(all); ++model) {
    const Json& record = all[model].record;
    const Json& paired = record["results"]["paired"];
    const Estimate kl = to_estimate(paired["mean_kl"]);
    const double size = record["plan"]["weight_bytes"].get<double>() / 0x1p20;
    by_speed.add_point(model, all[model].profile(), to_estimate(paired["speedup"]), kl);
    by_size.add_point(model, all[model].profile(), {size, size, size}, kl);
  }
  for (Chart* chart : {&by_speed, &by_size}) {
    chart->add_limit(all.back().record["results"]["correctness"]["tolerance"]);
  }
  return Html(R"(<div class="charts">{}{}</div>)", by_speed.render(), by_size.render());
}

Html budget_checks(All all) {
  Html rows;
  for (const Evidence& candidate : all.subspan(1)) {
    for (const Budget& budget : budgets()) {
      if (!candidate.record["budgets"].contains(budget.name)) continue;
      const Json& entry = candidate.record["budgets"][budget.name];
      rows += row(Html("<td>{}</td><td>{}</td>", candidate.profile(),
                       badge(entry["verdict"].get<std::string>())),
                  Cells{budget.label, budget.describe(entry["limit"]),
                        with_interval(budget.estimate_in(candidate.record), budget.style)});
    }
  }
  return table({"Model", "Verdict", "Figure", "Budget", "Measured"}, rows, "words");
}

Html divergence_tails(All all) {
  Cells headings{"KL of one token"};
  for (const auto& [name, percent] : kDivergencePercentiles) headings.emplace_back(name);
  Html rows;
  for (const Evidence& candidate : all.subspan(1)) {
    Cells cells{candidate.profile()};
    for (const auto& [name, percent] : kDivergencePercentiles) {
      cells.push_back(as_figure(candidate.record["results"]["paired"]["kl_percentiles"][name]));
    }
    rows += row({}, cells);
  }
  return table(headings, rows);
}

Html speed(All all) {
  const Chart::Axis share{"percent of requests"};
  Chart first_token("Time to first token", {"ms"}, share);
  Chart next_tokens("Time per output token", {"ms"}, share);
  Html rows;
  for (int model = 0; model < std::ssize(all); ++model) {
    const LoadFigures load = pooled(all[model].trial.runs);
    first_token.add_distribution(model, all[model].profile(), load.ttft_ms);
    next_tokens.add_distribution(model, all[model].profile(), load.tpot_ms);

    const Json& results = all[model].record["results"];
    const Sample rates(results["run_rates"].get<std::vector<double>>());
    Cells cells{all[model].profile(),
                fmt::format("{} to {}", as_figure(rates.minimum()), as_figure(rates.maximum()))};
    for (const char* key : {"mean_ttft_ms", "p99_ttft_ms", "mean_tpot_ms", "p99_tpot_ms"}) {
      cells.push_back(as_figure(results["latency"][key]));
    }
    for (const char* key : {"idle_mib", "loaded_mib", "peak_mib"}) {
      cells.push_back(as_whole(results["memory"][key]));
    }
    rows += row({}, cells);
  }
  return Html(R"(<div class="charts">{}{}</div>{})", first_token.render(), next_tokens.render(),
              table({"Model", "Tokens/s, over runs", "Mean TTFT, ms", "p99", "Mean TPOT, ms", "p99",
                     "Idle, MiB", "Loaded", "Peak"},
                    rows));
}

/// The colour of each pair of method and format, the same in every candidate's plan.
using Palette = std::map<std::string, int>;

Html plan_map(const Evidence& candidate, Palette& palette) {
  Cells parts;
  std::map<std::string, Html> cells_of;
  std::map<std::string, Html> legend_of;
  for (const LoggedMatrix& matrix : read_plan(candidate.logs)) {
    const std::string kind = fmt::format("{} ({})", matrix.method, matrix.format);
    const int next = matrix.method == "none" ? 0 : static_cast<int>(palette.size()) + 1;
    const std::string colour =
        colour_class(next == 0 ? 0 : palette.emplace(kind, next).first->second);
    if (!cells_of.contains(matrix.part)) parts.push_back(matrix.part);
    const std::string layer = matrix.layer ? fmt::format("layer {}: ", *matrix.layer) : "";
    cells_of[matrix.part] += Html(R"(<span class="{}" title="{}{}, {:.2f} bits"></span>)", colour,
                                  layer, kind, 8 * matrix.bytes / matrix.weights);
    legend_of[kind] = Html(R"(<span><i class="{}"></i>{}</span>)", colour, kind);
  }
  Html rows;
  for (const std::string& part : parts) rows += Html("<dt>{}<dd>{}", part, cells_of[part]);
  Html legend;
  for (const auto& [kind, entry] : legend_of) legend += entry;
  const Json& plan = candidate.record["plan"];
  return Html(
      R"(<h3>{} <small>{:.2f} bits a weight; cache {}</small></h3>)"
      R"(<dl class="plan">{}</dl><p class="legend">{}</p>)",
      candidate.profile(), plan["bits_per_weight"].get<double>(),
      plan["cache_format"].is_null() ? "unquantized" : plan["cache_format"].get<std::string>(),
      rows, legend);
}

/// Marks the text from where it leaves `other`.
Html diverging(std::string_view text, std::string_view other) {
  if (text.empty()) return Html("<pre><small>no text</small></pre>");
  const std::size_t common = std::ranges::mismatch(text, other).in1 - text.begin();
  const std::size_t same = valid_utf8_size(text.substr(0, common));
  return Html("<pre>{}<mark>{}</mark></pre>", text.substr(0, same), text.substr(same));
}

Html side_by_side(const Html& heading, const Reply& before, const Reply& after,
                  const std::string& profile) {
  return Html(R"(<article>{}<div class="pair"><div><small>baseline</small>{}</div>)"
              "<div><small>{}</small>{}</div></div></article>\n",
              heading, diverging(before.text, after.text), profile,
              diverging(after.text, before.text));
}

Html folded(const Evidence& candidate, std::size_t count, std::size_t total, const Html& items) {
  if (count == 0) return Html("<p><b>{}</b>: none of {}</p>", candidate.profile(), total);
  return Html("<details><summary><b>{}</b>: {} of {}</summary>{}</details>", candidate.profile(),
              count, total, items);
}

Html flipped_answers(const Evidence& candidate, const Evidence& baseline) {
  const std::vector<Item>& questions = baseline.workload.questions;
  const gsm8k::Marks before = mark(baseline.workload, baseline.trial);
  const gsm8k::Marks after = mark(baseline.workload, candidate.trial);
  Html items;
  std::size_t count = 0;
  for (std::size_t i = 0; i < questions.size(); ++i) {
    if (before.right[i] == after.right[i]) continue;
    ++count;
    const Html heading(
        R"(<p><b class="badge {}">{}</b> {} <small>The answer is {}; the baseline gave {} and {} gave {}.</small></p>)",
        before.right[i] ? "fail" : "pass", before.right[i] ? "lost" : "gained", questions[i].text,
        questions[i].label, before.answers[i].value_or("none"), candidate.profile(),
        after.answers[i].value_or("none"));
    items += side_by_side(heading, baseline.trial.quality.answers[i],
                          candidate.trial.quality.answers[i], candidate.profile());
  }
  return folded(candidate, count, questions.size(), items);
}

Html changed_texts(const Evidence& candidate, const Evidence& baseline) {
  const std::vector<Item>& prompts = baseline.workload.prompts;
  Html items;
  std::size_t count = 0;
  for (std::size_t i = 0; i < prompts.size(); ++i) {
    const Reply& before = baseline.trial.quality.texts[i];
    const Reply& after = candidate.trial.quality.texts[i];
    if (before.tokens == after.tokens) continue;
    ++count;
    items += side_by_side(Html("<p>{}</p>", prompts[i].text), before, after, candidate.profile());
  }
  return folded(candidate, count, prompts.size(), items);
}

Html records(All all) {
  Html rows;
  for (const Evidence& it : all) {
    rows += Html(R"(<tr><td><a href="{0}">{0}</a></td><td><code>{1}</code></td></tr>)",
                 EvidenceFolder::record_name(it.profile()), it.record["run_id"].get<std::string>());
  }
  return table({"Record", "run_id"}, rows, "words");
}

Html section(std::string_view title, std::string_view note, const Html& body) {
  if (body.empty()) return {};
  return Html("<section><h2>{}</h2><p class=\"note\">{}</p>\n{}</section>\n", title, note, body);
}

}  // namespace

std::string report_page(All all) {
  const Summary summary(all);
  Palette palette;
  Html plans, flips, texts;
  for (const Evidence& candidate : all.subspan(1)) {
    plans += plan_map(candidate, palette);
    if (!candidate.workload.questions.empty()) flips += flipped_answers(candidate, all.front());
    texts += changed_texts(candidate, all.front());
  }

  const std::string& model = summary.conditions.front().value;
  Html body("<header><p>assay compare: {}</p><h1>{}</h1></header>\n{}\n", model, summary.headline,
            verdicts(summary));
  body += section("Quality",
                  "A budget passes if the whole 95% interval is within it, and fails if none of it "
                  "is. Whiskers show those intervals. The baseline's KL is 0.",
                  Html("{}{}{}", trade_offs(all), budget_checks(all), divergence_tails(all)));
  body += section(
      "Speed and memory",
      "Every request of the recorded runs. A speedup is to the baseline runs that took "
      "turns with the candidate's. Memory is the process's or the GPU's, holding that model alone.",
      speed(all));
  body += section("Plans", "A cell for each matrix, with the first layer on the left.", plans);
  body += section("Flipped answers", "GSM8K questions that only one of the two got right.", flips);
  body += section("Changed texts", "Greedy replies, marked from where they part.", texts);
  body += section("Evidence", "Check a record with: assay validate-evidence --file RECORD",
                  records(all));
  return fmt::format(
      R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
{}
<style>{}</style></head>
<body>{}</body></html>
)",
      Html("<title>{}: {}</title>", model, summary.headline).text(), kStyleSheet, body.text());
}

}  // namespace assay
