#include "measure/bench_report.h"

#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "base/version.h"

namespace assay {
namespace {

constexpr double kMilliseconds = 1e3;
constexpr double kNanoseconds = 1e9;

/// Of the items for which `figure` gives a value.
template <class Item, class Figure>
Sample sample_of(std::span<const Item> items, const Figure& figure) {
  std::vector<double> values;
  for (const Item& item : items) {
    if (const std::optional<double> value = figure(item)) values.push_back(*value);
  }
  return Sample(std::move(values));
}

Json stats(const Sample& sample) {
  return {{"p50", sample.median()},       {"p90", sample.percentile(90)},
          {"p95", sample.percentile(95)}, {"p99", sample.percentile(99)},
          {"minimum", sample.minimum()},  {"maximum", sample.maximum()},
          {"average", sample.mean()}};
}

/// Tokens a second, over the whole request.
double output_speed(const Trace& trace) { return trace.output_tokens / trace.end_to_end(); }

/// Tokens a second, after the first.
std::optional<double> generation_speed(const Trace& trace) {
  const double time = trace.time_per_output_token().value_or(0);
  return time > 0 ? std::optional(1 / time) : std::nullopt;
}

/// Requests a second, between the first and the last that were sent.
std::optional<double> issue_rate(std::span<const Trace> traces) {
  const double span = traces.back().sent - traces.front().sent;
  return span > 0 ? std::optional((traces.size() - 1) / span) : std::nullopt;
}

Json engine_part(const BenchSetup& setup) {
  return {{"model", setup.model},
          {"model_path", setup.model_path},
          {"engine_dir", nullptr},
          {"version", version()},
          {"backend", "assay"},
          {"dtype", setup.dtype},
          {"kv_cache_dtype", setup.kv_cache_dtype},
          {"quantization", setup.quantization},
          {"max_sequence_length", setup.max_sequence_length},
          {"cpu_isa", setup.cpu_isa}};
}

Json world_part(const BenchSetup& setup, std::span<const Trace> traces) {
  return {{"tp_size", 1},
          {"pp_size", 1},
          {"ep_size", nullptr},
          {"world_size", 1},
          {"threads", setup.threads},
          {"max_batch_size", setup.max_batch_size},
          {"max_num_tokens", setup.max_num_tokens},
          {"scheduling_policy", setup.scheduling_policy},
          {"kv_cache_percentage", nullptr},
          {"kv_cache_tokens", setup.kv_cache_tokens},
          {"issue_rate", issue_rate(traces)}};
}

Json request_part(const LoadFigures& run) {
  const double requests = run.completed;
  return {{"num_requests", run.completed},
          {"avg_num_concurrent_requests", run.per_second(run.end_to_end_ms.sum() / kMilliseconds)},
          {"avg_input_length", run.input_tokens / requests},
          {"avg_output_length", run.output_tokens / requests}};
}

Json performance_part(const LoadFigures& run, std::span<const Trace> traces) {
  return {{"total_latency_ms", run.duration * kMilliseconds},
          {"avg_request_latency_ms", run.end_to_end_ms.mean()},
          {"request_throughput_req_s", run.requests_per_second()},
          {"system_output_throughput_tok_s", run.output_tokens_per_second()},
          {"system_total_throughput_tok_s", run.total_tokens_per_second()},
          {"output_throughput_per_user_tok_s", sample_of(traces, output_speed).mean()},
          {"output_throughput_per_gpu_tok_s", run.output_tokens_per_second()},
          {"request_latency_percentiles_ms", stats(run.end_to_end_ms)}};
}

Json streaming_part(const LoadFigures& run, std::span<const Trace> traces) {
  const Sample speeds = sample_of(traces, generation_speed);
  return {{"token_output_speed_tok_s", speeds.mean()}, {"avg_ttft_ms", run.ttft_ms.mean()},
          {"avg_tpot_ms", run.tpot_ms.mean()},         {"tpot_percentiles", stats(run.tpot_ms)},
          {"ttft_percentiles", stats(run.ttft_ms)},    {"gen_tps_percentiles", stats(speeds)}};
}

Json dataset_part(const BenchSetup& setup, std::span<const Request> dataset) {
  const auto input = [](const Request& it) -> double { return it.prompt.size(); };
  const auto output = [](const Request& it) -> double { return *it.max_new_tokens; };
  const Sample inputs = sample_of(dataset, input);
  const Sample outputs = sample_of(dataset, output);
  const Sample both = sample_of(dataset, [&](const Request& it) { return input(it) + output(it); });
  const auto whole = [](double tokens) { return static_cast<int>(tokens); };
  return {{"isl_stats", stats(inputs)},
          {"osl_stats", stats(outputs)},
          {"seq_len_stats", stats(both)},
          {"num_requests", dataset.size()},
          {"dataset_path", setup.dataset_path},
          {"max_isl", whole(inputs.maximum())},
          {"max_osl", whole(outputs.maximum())},
          {"max_sequence_length", whole(both.maximum())},
          {"avg_isl", whole(inputs.mean())},
          {"avg_osl", whole(outputs.mean())},
          {"avg_sequence_length", whole(both.mean())}};
}

/// Lays out a summary: a label, and then a text or right-aligned numbers.
class Page {
 public:
  template <class... Args>
  void line(std::string_view label, fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format("{:<29}{}\n", label, fmt::format(format, std::forward<Args>(args)...));
  }

  void figure(std::string_view label, double value) { line(label, "{:>10.2f}", value); }

  void stats_heading() { line("", "{:>10}", fmt::join(kColumns, " ")); }

  void stats_row(std::string_view label, const Json& figures) {
    std::vector<double> values;
    for (const char* column : kColumns) values.push_back(figures.at(column));
    line(label, "{:>10.2f}", fmt::join(values, " "));
  }

  void gap() { text_ += '\n'; }
  const std::string& text() const { return text_; }

 private:
  static constexpr const char* kColumns[] = {"average", "minimum", "p50",    "p90",
                                             "p95",     "p99",     "maximum"};
  std::string text_;
};

}  // namespace

Json bench_report(const BenchSetup& setup, std::span<const Request> dataset,
                  std::span<const Trace> traces) {
  const LoadFigures run(traces);
  Json report{{"engine", engine_part(setup)},
              {"world_info", world_part(setup, traces)},
              {"request_info", request_part(run)},
              {"performance", performance_part(run, traces)}};
  if (setup.streaming) report["streaming_metrics"] = streaming_part(run, traces);
  report["dataset"] = dataset_part(setup, dataset);
  return report;
}

std::string bench_summary(const Json& report) {
  const auto at = [&](const char* path) -> const Json& {
    return report.at(Json::json_pointer(path));
  };
  const auto text = [&](const char* path) {
    return at(path).is_string() ? at(path).get<std::string>() : at(path).dump();
  };
  Page page;
  page.line("Model", "{} as {}", text("/engine/model"), text("/engine/quantization"));
  page.line("Threads", "{}, {}", text("/world_info/threads"), text("/engine/cpu_isa"));
  page.line("Batch limits", "size {}, {} tokens", text("/world_info/max_batch_size"),
            text("/world_info/max_num_tokens"));
  page.line("Requests", "{} from {}", text("/request_info/num_requests"),
            text("/dataset/dataset_path"));
  page.gap();
  page.figure("Total latency (ms)", at("/performance/total_latency_ms"));
  page.figure("Concurrent requests", at("/request_info/avg_num_concurrent_requests"));
  page.figure("Output tokens per request", at("/request_info/avg_output_length"));
  page.figure("Requests/s", at("/performance/request_throughput_req_s"));
  page.figure("Output tokens/s", at("/performance/system_output_throughput_tok_s"));
  page.figure("Output tokens/s per user", at("/performance/output_throughput_per_user_tok_s"));
  page.figure("Input and output tokens/s", at("/performance/system_total_throughput_tok_s"));
  page.gap();
  page.stats_heading();
  page.stats_row("Input length", at("/dataset/isl_stats"));
  page.stats_row("Output length asked for", at("/dataset/osl_stats"));
  page.stats_row("Request latency (ms)", at("/performance/request_latency_percentiles_ms"));
  if (report.contains("streaming_metrics")) {
    page.stats_row("Time to first token (ms)", at("/streaming_metrics/ttft_percentiles"));
    page.stats_row("Time per output token (ms)", at("/streaming_metrics/tpot_percentiles"));
    page.stats_row("Tokens/s after the first", at("/streaming_metrics/gen_tps_percentiles"));
  }
  return page.text();
}

Json bench_outputs(std::span<const Trace> traces) {
  Json::object_t outputs;  // Appended to, since a look-up for each key would take quadratic time.
  for (const Trace& trace : traces)
    outputs.emplace_back(std::to_string(outputs.size()), trace.text);
  return outputs;
}

Json bench_requests(std::span<const Trace> traces) {
  const auto ticks = [](double seconds) { return std::llround(seconds * kNanoseconds); };
  Json requests = Json::array();
  for (const Trace& trace : traces) {
    const auto start = ticks(trace.sent);
    const auto first = ticks(trace.chunks.front());
    const auto end = ticks(trace.chunks.back());
    requests.push_back(
        {{"id", requests.size()},
         {"num_input_tokens", trace.input_tokens},
         {"error_tokens", 0},
         {"start_timestamp", start},
         {"first_token_timestamp", first},
         {"end_timestamp", end},
         {"decode_iteration", trace.chunks.size() - 1},
         {"num_total_output_tokens", trace.output_tokens},
         {"num_generated_tokens", trace.output_tokens - 1},
         {"generation_time", end - first},
         {"time_to_first_token", first - start},
         {"intertoken_latency", trace.time_per_output_token().value_or(0) * kNanoseconds},
         {"end_to_end_latency", end - start},
         {"output_token_throughput", output_speed(trace) / kNanoseconds},
         {"generation_token_throughput", generation_speed(trace).value_or(0) / kNanoseconds},
         {"output", trace.text},
         {"output_tokens", trace.output_tokens}});
  }
  return requests;
}

}  // namespace assay
