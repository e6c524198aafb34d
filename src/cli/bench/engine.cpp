#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/whole_file.h"
#include "cli/bench/global_flags.h"
#include "cli/commands.h"
#include "cli/file_flags.h"
#include "cli/model_flags.h"
#include "measure/bench_dataset.h"
#include "measure/bench_report.h"
#include "measure/engine_bench.h"
#include "measure/sampler_options.h"

namespace assay::cli {
namespace {

constexpr const char* kPreempt = "MAX_UTILIZATION";
constexpr const char* kNoEviction = "GUARANTEED_NO_EVICT";

/// trtllm-bench's flags for what assay does in one way, or not at all.
void declare_foreign_flags(Flags& flags) {
  for (const char* name : {"tp", "pp", "ep", "cluster_size"}) {
    declare_fixed(flags, name, "1", "a model runs on one device, where --threads divides the work");
  }
  declare_fixed(flags, "beam_width", "1", "there is no beam search");
  for (const char* name : {"modality", "max_input_len", "image_data_format", "data_device"}) {
    flags.refused(name, "is for images and video, which no model here takes; leave it out");
  }
  for (const char* name : {"target_input_len", "target_output_len"}) {
    flags.refused(name, "batch limits are not tuned here; set --max_batch_size, --max_num_tokens");
  }
  for (const char* name : {"custom_module_dirs", "custom_tokenizer"}) {
    flags.refused(name, "assay runs no Python; leave it out");
  }
  for (const char* name : {"extra_llm_api_options", "config"}) {
    flags.refused(name, "that file configures TensorRT-LLM; use the flags that --help lists");
  }
  flags.refused("engine_dir", "assay runs a checkpoint as it is; give its folder as --model_dir");
  flags.refused("backend",
                "chooses among TensorRT-LLM's runtimes, and assay has one; leave it out");
  flags.refused("kv_cache_free_gpu_mem_fraction",
                "size the cache with --max_total_token_num or --mem_fraction");
  flags.refused("disable_chunked_context",
                "prompts always fill a batch in chunks; --max_num_tokens sets its size");
  flags.refused("iteration_log", "steps are not logged; --request_json has each request's times");
  flags.refused("duration", "a run ends with its requests; bound it with --num_requests");
  flags.refused("medusa_choices", "there is no Medusa decoding; leave it out");
}

std::optional<std::string> data_type_in(const Plan& plan) {
  for (const PlannedMatrix& matrix : plan.matrices()) {
    const Coding& weights = matrix.format.weights;
    if (!weights.quantized()) return std::string(name_of(weights.element));
  }
  return std::nullopt;
}

void save(const std::optional<std::string>& path, const Json& json) {
  if (path) write_whole_file(*path, json_text(json, 4) + "\n");
}

enum class Goal { kThroughput, kLatency };

class EngineBench final : public Command {
 public:
  explicit EngineBench(Goal goal) : goal_(goal) {
    if (goal == Goal::kThroughput) return;
    engine_.max_running = concurrency_ = 1;
    streaming_ = true;
  }

  void declare(Flags& flags) override {
    global_.declare(flags);
    declare_workload(flags);
    declare_engine(flags);
    flags.optional("report_json", report_json_, "Write the report here");
    flags.optional("output_json", output_json_, "Write each request's text here");
    flags.optional("request_json", request_json_, "Write each request's times here");
    model_.declare(flags, ModelDir::kUndeclared);
    declare_foreign_flags(flags);
  }

  void run() override {
    model_.set_model_dir(global_.model_source());
    Sampling sampling{.temperature = 0};
    independently([&] { check_files(); },
                  [&] {
                    if (sampler_options_) sampling = read_sampler_options(*sampler_options_);
                  });
    const Preflight preflight = model_.preflight();
    const Model::Limits limits = narrowed(preflight.plan.limits());
    const std::vector<Request> requests = read_requests(preflight.tokenizer, limits, sampling);
    if (policy_ == kNoEviction) {
      engine_.max_running = std::min(engine_.max_running, batch_without_eviction(requests, limits));
    }

    const auto deployment = model_.deploy(preflight, engine_);
    const std::vector<Trace> traces = run_bench(deployment->engine(), requests, warmup_,
                                                concurrency_ > 0 ? concurrency_ : Flags::kAny);

    const Json report = bench_report(setup(preflight.plan, limits), requests, traces);
    fmt::print("{}", bench_summary(report));
    save(report_json_, report);
    save(output_json_, bench_outputs(traces));
    save(request_json_, bench_requests(traces));
  }

 private:
  void declare_workload(Flags& flags) {
    flags.required("dataset", dataset_, "A JSONL file, as prepare-dataset writes");
    flags.bounded("num_requests", num_requests_, 0, Flags::kAny,
                  "Run this many lines (default: 0, all)");
    flags.bounded("warmup", warmup_, 0, 1 << 16, "Untimed requests that go first (default: 2)");
    flags.bounded("concurrency", concurrency_, -Flags::kAny, Flags::kAny,
                  fmt::format("Requests at once; 0 or less is all (default: {})", concurrency_));
    flags.bounded("eos_id", eos_id_, -1, Flags::kAny,
                  "A token that ends a reply (default: -1, none)");
    flags.optional("sampler_options", sampler_options_,
                   "A YAML file with temperature, top_k and the like (default: greedy)");
    flags.toggle("streaming", streaming_,
                 streaming_ ? "Always so" : "Also report the time to each first and later token");
  }

  void declare_engine(Flags& flags) {
    if (goal_ == Goal::kThroughput) {
      flags.bounded("max_batch_size", engine_.max_running, 1, 1 << 20,
                    fmt::format("Requests in a forward pass (default: {})", engine_.max_running));
    } else {
      declare_fixed(flags, "max_batch_size", "1", "`bench throughput` measures batches");
    }
    flags.bounded("max_num_tokens", engine_.max_batch_tokens, 1, 1 << 20,
                  fmt::format("Tokens in a forward pass (default: {})", engine_.max_batch_tokens));
    flags.bounded("max_seq_len", max_seq_len_, 2, Flags::kAny,
                  "Refuse a request with more tokens, output included (default: the context)");
    flags.choice("scheduler_policy", policy_, {kPreempt, kNoEviction},
                 "Preempt when the cache is full (the default), or run only as many as surely fit");
    flags.toggle("enable_chunked_context", always_, "Always so");
    flags.toggle("no_skip_tokenizer_init", always_, "Always so");
  }

  void check_files() const {
    check_outputs({{"--report_json", report_json_},
                   {"--output_json", output_json_},
                   {"--request_json", request_json_}},
                  {{"--dataset", dataset_},
                   {"--sampler_options", sampler_options_},
                   {"--quant_cfg", model_.options().quant.cfg}});
  }

  Model::Limits narrowed(Model::Limits limits) const {
    if (max_seq_len_ > limits.context_length()) {
      refuse("--max_seq_len: {} is more than the model and its cache hold; give at most {}",
             *max_seq_len_, limits.context_length());
    }
    limits.context = max_seq_len_.value_or(limits.context);
    return limits;
  }

  std::vector<Request> read_requests(const Tokenizer& tokenizer, const Model::Limits& limits,
                                     const Sampling& sampling) const {
    if (eos_id_ >= limits.vocabulary) {
      refuse("--eos_id: is {}, but token ids run from 0 to {}", eos_id_, limits.vocabulary - 1);
    }
    std::vector<Request> requests = read_bench_dataset(dataset_, tokenizer, limits, num_requests_);
    for (Request& request : requests) {
      request.sampling = sampling;
      request.skip_special_tokens = false;
      if (eos_id_ >= 0) request.stop_tokens = {eos_id_};
    }
    return requests;
  }

  BenchSetup setup(const Plan& plan, const Model::Limits& limits) const {
    const std::optional<CacheFormat>& cache = plan.cache_format();
    return {.model = global_.model_name(),
            .model_path = plan.folder(),
            .dtype = data_type_in(plan),
            .kv_cache_dtype = cache ? std::optional(describe(*cache)) : std::nullopt,
            .quantization = methods_in(plan),
            .cpu_isa = hardware_of(plan.platform()).isa,
            .threads = model_.threads(),
            .max_batch_size = engine_.max_running,
            .max_num_tokens = engine_.max_batch_tokens,
            .max_sequence_length = limits.context_length(),
            .kv_cache_tokens = plan.cache_tokens(),
            .scheduling_policy = policy_,
            .dataset_path = dataset_,
            .streaming = streaming_};
  }

  Goal goal_;
  GlobalFlags global_;
  ModelFlags model_;

  std::string dataset_;
  int num_requests_ = 0;
  int warmup_ = 2;
  int concurrency_ = -1;
  int eos_id_ = -1;
  std::optional<std::string> sampler_options_;
  bool streaming_ = false;

  /// As in trtllm-bench, every prompt is computed in full, whatever ran before it.
  EngineOptions engine_{.share_prefixes = false};
  std::optional<int> max_seq_len_;
  std::string policy_ = kPreempt;
  bool always_ = true;

  std::optional<std::string> report_json_;
  std::optional<std::string> output_json_;
  std::optional<std::string> request_json_;
};

}  // namespace

std::unique_ptr<Command> bench_throughput_command() {
  return std::make_unique<EngineBench>(Goal::kThroughput);
}

std::unique_ptr<Command> bench_latency_command() {
  return std::make_unique<EngineBench>(Goal::kLatency);
}

}  // namespace assay::cli
