#include "cli/bench/serve/summary.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/table.h"

namespace assay::cli::bench_serve {
namespace {

std::string figure(const Json& value) {
  return value.is_number_float() ? fmt::format("{:.2f}", value.get<double>()) : value.dump();
}

void print_totals(const Json& result) {
  const auto with_note = [&](const char* key, const char* count, std::string_view note) {
    const Json& many = result.at(count);
    return figure(result.at(key)) +
           (many == 0 ? "" : fmt::format(fmt::runtime(note), figure(many)));
  };
  const auto plain = [&](const char* key) { return figure(result.at(key)); };
  const auto tokens = [&](const char* key) {
    return with_note(key, "estimated_token_counts", "  (estimated for {} replies)");
  };
  const auto rate = [&](const char* key) { return with_note(key, "failed", "  ({} failed)"); };
  std::vector<Row> rows{
      {"Successful requests:", plain("completed")},
      {"Failed requests:", plain("failed")},
      {"Benchmark duration (s):", plain("duration")},
      {"Total input tokens:", tokens("total_input_tokens")},
      {"Total generated tokens:", tokens("total_output_tokens")},
      {"Request throughput (req/s):", rate("request_throughput")},
      {"Request goodput (req/s):", rate("request_goodput")},
      {"Output token throughput (tok/s):", rate("output_throughput")},
      {"Total token throughput (tok/s):", rate("total_token_throughput")},
      {"Peak output tokens in a second:", plain("max_output_tokens_per_s")},
      {"Peak concurrent requests:", plain("max_concurrent_requests")},
  };
  std::erase_if(rows, [](const Row& row) { return row.back().starts_with("null"); });
  print_table(rows);
}

void print_failures(const Json& causes) {
  constexpr std::size_t kMostShown = 5;
  std::vector<Row> rows{{"Failed", "Cause"}};
  for (std::size_t i = 0; i < std::min(causes.size(), kMostShown); ++i) {
    rows.push_back({figure(causes[i].at("count")), causes[i].at("cause")});
  }
  if (causes.size() > kMostShown) {
    rows.push_back({"...", fmt::format("{} more causes", causes.size() - kMostShown)});
  }
  fmt::print("\n");
  print_table(rows);
}

void print_latencies(const Json& result, const serving::Contents& contents) {
  const std::vector<std::string> statistics = contents.statistics();
  std::vector<Row> rows{statistics};
  rows.front().emplace(rows.front().begin(), "Successful requests (ms)");
  for (const serving::Metric& metric : serving::kMetrics) {
    if (std::ranges::count(contents.metrics, metric.name) == 0) continue;
    Row& row = rows.emplace_back(1, std::string(metric.title));
    for (const std::string& statistic : statistics) {
      row.push_back(figure(result.at(fmt::format("{}_{}_ms", statistic, metric.name))));
    }
  }
  fmt::print("\n");
  print_table(rows);
}

}  // namespace

void print_summary(const Json& result, const serving::Contents& contents) {
  print_totals(result);
  if (result.at("failed") != 0) print_failures(result.at("failure_causes"));
  if (result.at("completed") != 0) print_latencies(result, contents);
}

}  // namespace assay::cli::bench_serve
