#include "cli/workload_flags.h"

#include <utility>

#include "base/hash.h"
#include "evidence/provenance.h"
#include "measure/bench_dataset.h"
#include "measure/engine_load.h"
#include "measure/gsm8k.h"
#include "measure/own_text.h"

namespace assay::cli {
namespace {

constexpr int kDatasetTokens = 16384;
constexpr int kTextTokens = 32;
constexpr int kRequests = 16;
constexpr int kMany = 1 << 20;

Json describe_dataset(const std::optional<std::string>& path) {
  return {{"dataset", path ? Json(public_name(*path)) : Json()},
          {"dataset_sha256", path ? Json(file_sha256(*path)) : Json()}};
}

}  // namespace

void WorkloadFlags::declare(Flags& flags) {
  text_.declare(flags, " (default: what the baseline writes)",
                fmt::format(" (default: {} of a dataset, or one reply to each built-in prompt)",
                            kDatasetTokens));

  const gsm8k::Protocol usual;
  flags.optional("gsm8k", gsm8k_, "Also ask the questions in this GSM8K file");
  flags.bounded("num_shots", shots_, 0, kMany,
                fmt::format("Its first rows are examples (default: {})", usual.shots));
  flags.bounded("num_questions", questions_, 1, kMany,
                fmt::format("The next are asked (default: {})", usual.questions));
  flags.bounded("max_new_tokens", max_new_tokens_, 1, kMany,
                fmt::format("In each answer (default: {})", usual.max_new_tokens));

  flags.optional("speed_dataset", speed_dataset_,
                 "The timed requests, as for `bench throughput` (default: random prompts)");
  flags.bounded("num_requests", requests_, 1, 1 << 16,
                fmt::format("In each run (default: {}, or the whole --speed_dataset)", kRequests));
  const auto count = [&](const char* name, int& target, int most, std::string_view help) {
    flags.bounded(name, target, 1, most, fmt::format("{} (default: {})", help, target));
  };
  flags.excluded_by("speed_dataset", "that file gives each request's lengths", [&] {
    count("input_tokens", input_tokens_, kMany, "In each random prompt");
    count("output_tokens", output_tokens_, kMany, "Generated after each");
  });
  count("concurrency", concurrency_, 4096, "Requests at once");
  count("warmup_runs", warmup_runs_, 1000, "Runs that are not timed");
  count("runs", recorded_runs_, 1000, "Timed runs, each beside one of the baseline");
}

void WorkloadFlags::fill(Comparison& comparison) const {
  independently([&] { fill_text(comparison); }, [&] { fill_questions(comparison); },
                [&] { fill_timed(comparison); });
}

void WorkloadFlags::fill_text(Comparison& comparison) const {
  const Preflight& model = comparison.baseline.preflight;
  TextFlags text = text_;
  if (text.dataset && !text.max_tokens) text.max_tokens = kDatasetTokens;
  comparison.workload.passages = text.read(model);
  comparison.generated_tokens = text.max_tokens;
  if (!text.dataset) built_in_prompts(model, kOwnReplyTokens);  // Refuses too short a context.
  for (BuiltInPrompt& prompt : built_in_prompts(model, kTextTokens)) {
    comparison.workload.prompts.push_back({std::move(prompt.request), std::move(prompt.text)});
  }

  const Windows windows = text.windows(model);
  Json& source = comparison.sources["text"] = describe_dataset(text.dataset);
  source["max_tokens"] = text.max_tokens;
  source["window"] = text.dataset ? Json(windows.tokens) : Json();
  source["skip_tokens"] = text.dataset ? Json(windows.skipped) : Json();
}

void WorkloadFlags::fill_questions(Comparison& comparison) const {
  comparison.sources["gsm8k"] = nullptr;
  if (!gsm8k_) {
    if (!shots_ && !questions_ && !max_new_tokens_) return;
    refuse(
        "--num_shots, --num_questions and --max_new_tokens are for GSM8K; give its file with "
        "--gsm8k, or leave them out");
  }
  const gsm8k::Protocol usual;
  const gsm8k::Protocol protocol{shots_.value_or(usual.shots), questions_.value_or(usual.questions),
                                 max_new_tokens_.value_or(usual.max_new_tokens)};
  const Preflight& model = comparison.baseline.preflight;
  const std::vector<gsm8k::Question> questions = gsm8k::read_questions(*gsm8k_, protocol);
  std::vector<Request> requests =
      gsm8k::make_requests(questions, protocol, model.tokenizer, model.plan.limits());
  for (std::size_t i = 0; i < questions.size(); ++i) {
    comparison.workload.questions.push_back(
        {std::move(requests[i]), questions[i].text, questions[i].label});
  }

  Json& source = comparison.sources["gsm8k"] = describe_dataset(gsm8k_);
  source["shots"] = protocol.shots;
  source["questions"] = protocol.questions;
  source["max_new_tokens"] = protocol.max_new_tokens;
}

void WorkloadFlags::fill_timed(Comparison& comparison) const {
  const Preflight& model = comparison.baseline.preflight;
  const Model::Limits limits = model.plan.limits();
  if (!speed_dataset_ && input_tokens_ + output_tokens_ > limits.context_length()) {
    refuse(
        "--input_tokens and --output_tokens: {} and {} do not fit in the context of {}; choose "
        "fewer",
        input_tokens_, output_tokens_, limits.context_length());
  }
  std::vector<Request> requests =
      speed_dataset_
          ? read_bench_dataset(*speed_dataset_, model.tokenizer, limits, requests_.value_or(0))
          : random_requests(model.tokenizer, requests_.value_or(kRequests), input_tokens_,
                            output_tokens_);
  Workload& workload = comparison.workload;
  for (Request& request : requests) workload.timed.push_back({std::move(request)});
  workload.concurrency = concurrency_;
  workload.warmup_runs = warmup_runs_;
  workload.recorded_runs = recorded_runs_;
  comparison.sources["speed"] = describe_dataset(speed_dataset_);
}

}  // namespace assay::cli
