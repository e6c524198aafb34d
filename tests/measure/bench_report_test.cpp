#include "measure/bench_report.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "measure/engine_load.h"

namespace assay::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

// The second request ended early, and the third has no token after its first.
const std::vector<Request> kDataset{fixed_request(std::vector<Token>(10), 3),
                                    fixed_request(std::vector<Token>(20), 8),
                                    fixed_request(std::vector<Token>(32), 1)};
const std::vector<Trace> kTraces{
    {0, {0.5, 0.75, 1}, 1, 10, 3, "abc"}, {0, {1, 2}, 2, 20, 2, "de"}, {1, {4}, 4, 32, 1, "f"}};

void expect_figures(const Json& json, std::initializer_list<std::pair<const char*, double>> all) {
  for (const auto& [path, value] : all) {
    EXPECT_NEAR(json.at(Json::json_pointer(path)).get<double>(), value, 1e-12 * value) << path;
  }
}

TEST(BenchReport, HasTheKnownFiguresOfAScriptedRun) {
  expect_figures(bench_report({.streaming = true}, kDataset, kTraces),
                 {{"/world_info/issue_rate", 2},
                  {"/request_info/num_requests", 3},
                  {"/request_info/avg_num_concurrent_requests", 1.5},
                  {"/request_info/avg_input_length", 62.0 / 3},
                  {"/request_info/avg_output_length", 2},
                  {"/performance/total_latency_ms", 4000},
                  {"/performance/avg_request_latency_ms", 2000},
                  {"/performance/request_throughput_req_s", 0.75},
                  {"/performance/system_output_throughput_tok_s", 1.5},
                  {"/performance/system_total_throughput_tok_s", 17},
                  {"/performance/output_throughput_per_user_tok_s", (3 + 1 + 1.0 / 3) / 3},
                  {"/performance/output_throughput_per_gpu_tok_s", 1.5},
                  {"/performance/request_latency_percentiles_ms/minimum", 1000},
                  {"/performance/request_latency_percentiles_ms/p50", 2000},
                  {"/performance/request_latency_percentiles_ms/p90", 2800},
                  {"/performance/request_latency_percentiles_ms/p95", 2900},
                  {"/performance/request_latency_percentiles_ms/p99", 2980},
                  {"/performance/request_latency_percentiles_ms/maximum", 3000},
                  {"/streaming_metrics/avg_ttft_ms", 1500},
                  {"/streaming_metrics/avg_tpot_ms", 625},
                  {"/streaming_metrics/token_output_speed_tok_s", 2.5},
                  {"/streaming_metrics/ttft_percentiles/p50", 1000},
                  {"/streaming_metrics/tpot_percentiles/minimum", 250},
                  {"/streaming_metrics/gen_tps_percentiles/maximum", 4},
                  {"/dataset/osl_stats/average", 4},
                  {"/dataset/seq_len_stats/p50", 28},
                  {"/dataset/max_isl", 32},
                  {"/dataset/max_osl", 8},
                  {"/dataset/max_sequence_length", 33},
                  {"/dataset/avg_isl", 20},
                  {"/dataset/avg_sequence_length", 24}});
}

TEST(BenchReport, TheSummaryShowsTokenTimesOnlyWhenStreaming) {
  const std::string streamed = bench_summary(bench_report({.streaming = true}, kDataset, kTraces));
  EXPECT_THAT(streamed, ContainsRegex("Output tokens/s +1.50\n"));
  EXPECT_THAT(streamed, ContainsRegex("first token \\(ms\\) +1500.00 +500.00 +1000.00 "));
  const Json plain = bench_report({}, kDataset, kTraces);
  EXPECT_FALSE(plain.contains("streaming_metrics"));
  EXPECT_THAT(bench_summary(plain), Not(HasSubstr("first token")));
}

TEST(BenchReport, ListsEachRequest) {
  EXPECT_EQ(bench_outputs(kTraces).dump(), R"({"0":"abc","1":"de","2":"f"})");
  expect_figures(bench_requests(kTraces), {{"/0/first_token_timestamp", 5e8},
                                           {"/0/generation_time", 5e8},
                                           {"/0/intertoken_latency", 2.5e8},
                                           {"/0/num_generated_tokens", 2},
                                           {"/0/output_token_throughput", 3e-9},
                                           {"/0/generation_token_throughput", 4e-9},
                                           {"/2/id", 2},
                                           {"/2/start_timestamp", 1e9},
                                           {"/2/end_timestamp", 4e9},
                                           {"/2/time_to_first_token", 3e9},
                                           {"/2/end_to_end_latency", 3e9},
                                           {"/2/intertoken_latency", 0}});
}

}  // namespace
}  // namespace assay::testing
