#include "cli/bench/serve/result_flags.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/mapped_file.h"
#include "base/spelling.h"
#include "base/whole_file.h"
#include "cli/bench/serve/load_flags.h"
#include "cli/bench/serve/summary.h"

namespace assay::cli::bench_serve {
namespace {

std::vector<std::string> split_at_commas(std::string text) {
  std::erase(text, ' ');
  if (text.empty()) refuse("the list is empty");
  std::vector<std::string> words;
  for (const auto word : std::views::split(text, ',')) words.emplace_back(word.begin(), word.end());
  return words;
}

std::vector<std::string> parse_metrics(const std::string& text) {
  const auto known = std::views::transform(serving::kMetrics, &serving::Metric::name);
  std::vector<std::string> names = split_at_commas(text);
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) > 0) continue;
    refuse("{} is not a metric; choose from {}", in_quotes(name), fmt::join(known, ", "));
  }
  return names;
}

std::vector<double> parse_percentiles(const std::string& text) {
  std::vector<double> percentiles;
  for (const std::string& word : split_at_commas(text)) {
    const double percent = percentiles.emplace_back(parse_number<double>(word));
    const bool within = percent >= 0 && percent <= 100;  // False for NaN.
    if (!within) refuse("{} is outside the range 0 to 100", percent);
  }
  return percentiles;
}

void add_objective(const std::string& text, serving::Objectives& objectives) {
  std::optional<double>* limit = text.starts_with("ttft:")   ? &objectives.ttft
                                 : text.starts_with("tpot:") ? &objectives.tpot
                                 : text.starts_with("e2el:") ? &objectives.e2el
                                                             : nullptr;
  if (limit == nullptr) refuse("{} is not ttft:MS, tpot:MS or e2el:MS", in_quotes(text));
  if (limit->has_value()) refuse("{} has two limits; keep one", text.substr(0, 4));
  *limit = parse_number<double>(text.substr(5));
  if (std::isnan(**limit) || **limit < 0) refuse("{}: a limit is at least 0", in_quotes(text));
}

/// What an appended line goes after.
std::string earlier_lines(const std::filesystem::path& path) {
  if (!is_regular_file(path)) return "";
  std::string lines(MappedFile(path).text());
  if (!lines.empty() && !lines.ends_with('\n')) lines += '\n';
  return lines;
}

}  // namespace

void ResultFlags::declare(Flags& flags) {
  flags.parsed(
      "percentile-metrics",
      [this](const std::string& it) { contents_.metrics = parse_metrics(it); },
      "Default: ttft,tpot,itl; also e2el, client_queue_time, e2el_including_client_queue", "LIST");
  flags.parsed(
      "metric-percentiles",
      [this](const std::string& it) { contents_.percentiles = parse_percentiles(it); },
      "Such as 50,90,99.9 (default: 99)", "LIST");
  flags.words(
      "goodput", [this](const std::string& it) { add_objective(it, contents_.objectives); },
      "Limits on ttft, tpot or e2el that a good request meets", "NAME:MS");
  flags.toggle("json", prints_json_, "Print the result as JSON");
  flags.toggle("save-result", saves_, "Save it as JSON; the next three flags imply this");
  flags.toggle("append-result", appends_, "Add a line to the file");
  flags.optional("result-dir", folder_, "Default: the current folder");
  flags.optional("result-filename", name_, "Default: LABEL-RATEqps-MODEL-DATE.json");
  flags.toggle("save-detailed", contents_.detailed, "Add each request's times, text and error");
  flags.optional("label", contents_.label, "Names the result (default: the backend)");
  flags.words(
      "metadata", [this](const std::string& it) { contents_.metadata.push_back(split_pair(it)); },
      "More keys for the result", "KEY=VALUE");
}

bool ResultFlags::saves() const { return saves_ || appends_ || folder_ || name_; }

void ResultFlags::check(const serving::Benchmark& benchmark) const {
  Faults faults;
  faults.attempt("--metadata", [&] { serving::result_json(benchmark, contents_, {}); });
  faults.refuse_if_any();
  const bool shapes_json = contents_.detailed || contents_.label || !contents_.metadata.empty();
  if (shapes_json && !saves() && !prints_json_) {
    spdlog::warn("--save-detailed, --label and --metadata need --save-result or --json to show");
  }
}

void ResultFlags::prepare(const serving::Benchmark& benchmark, const std::string& backend,
                          const std::string& model_id, const std::string& tokenizer_id) {
  contents_.backend = backend;
  contents_.model_id = model_id;
  contents_.tokenizer_id = tokenizer_id;
  if (!saves()) return;
  path_ = std::filesystem::path(folder_.value_or("")) /
          name_.value_or(serving::default_result_name(benchmark, contents_));
  require_writable(path_);
  if (appends_) earlier_lines(path_);  // Refuses a file that cannot be read.
}

void ResultFlags::report(const serving::Benchmark& benchmark,
                         const serving::Measurement& run) const {
  const Json result = serving::result_json(benchmark, contents_, run);
  const std::string line = json_text(result) + '\n';
  prints_json_ ? fmt::print("{}", line) : print_summary(result, contents_);
  if (run.estimated > 0) {
    spdlog::warn("{} replies had no usage, so their token counts are estimated", run.estimated);
  }
  if (!saves()) return;
  write_whole_file(path_, appends_ ? earlier_lines(path_) + line : line);
  spdlog::info("saved {}", path_.string());
}

}  // namespace assay::cli::bench_serve
