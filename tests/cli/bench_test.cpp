#include "cli/cli.h"

namespace assay::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Bench : public Cli {
 protected:
  std::string file(const char* name) const { return scratch_.path() / name; }
  std::string contents(const char* name) const {
    return std::string(MappedFile(file(name)).text());
  }

  Outcome bench(const std::string& arguments) const {
    return with_model(fmt::format("bench {} --dataset {}", arguments, dataset_));
  }

  /// The JSON that a run writes for `flag`.
  Json written(const std::string& arguments, const char* flag = "report_json") const {
    const Outcome outcome = bench(fmt::format("{} --{} {}", arguments, flag, file("result.json")));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return read_json(file("result.json"));
  }

  Outcome prepare(const std::string& arguments) const {
    return with_model(fmt::format("bench prepare-dataset --output {} {}", file("made"), arguments));
  }

  std::string dataset_ = scratch_.write("d.jsonl", R"({"input_ids": [5, 6, 7], "output_tokens": 8}
{"prompt": "Hello", "output_tokens": 4}
{"prompt": "Hi", "output_tokens": 70}
)");
};

TEST_F(Bench, TakesTrtllmBenchsCommandLine) {
  const Outcome outcome = run(fmt::format(
      "bench --model org/tiny --model_path {} --workspace /none --log_level error throughput "
      "--dataset {} --tp 1 --beam_width 1 --max_batch_size 2 --max_num_tokens 16 --num_requests 2 "
      "--streaming --quant_type w8a8 --report_json {}",
      model_.path().string(), dataset_, file("report.json")));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("org/tiny as w8a8"));
  EXPECT_THAT(outcome.err, Not(HasSubstr("loaded")));
  const Json report = read_json(file("report.json"));
  EXPECT_EQ(report["engine"]["model_path"], model_.path().string());
  EXPECT_EQ(report["engine"]["dtype"], "bfloat16");
  EXPECT_EQ(report["world_info"]["max_batch_size"], 2);
  EXPECT_EQ(report["world_info"]["max_num_tokens"], 16);
  EXPECT_EQ(report["request_info"]["num_requests"], 2);
  EXPECT_EQ(report["request_info"]["avg_input_length"], 4.5);
  EXPECT_EQ(report["request_info"]["avg_output_length"], 6);
  EXPECT_TRUE(report.contains("streaming_metrics"));
}

TEST_F(Bench, LatencyRunsOneAtATimeAndGivesTheSameTexts) {
  const Json report = written("latency");
  EXPECT_EQ(report["world_info"]["max_batch_size"], 1);
  EXPECT_TRUE(report.contains("streaming_metrics"));
  const Json requests = written("latency", "request_json");
  EXPECT_GE(requests[1]["start_timestamp"], requests[0]["end_timestamp"]);
  EXPECT_EQ(written("throughput", "output_json")["2"], requests[2]["output"]);
}

TEST_F(Bench, SamplerOptionsAndTheEndTokenReachTheEngine) {
  const Json greedy = written("throughput", "output_json");
  const std::string sampled = "throughput --sampler_options " + yaml("temperature: 5\nseed: 1");
  EXPECT_NE(written(sampled, "output_json"), greedy);

  const Json first =
      with_model("generate --prompt Hello --max_new_tokens 1 --json").json()["token_ids"][0];
  EXPECT_EQ(written("throughput --eos_id " + first.dump(), "request_json")[1]["output_tokens"], 1);
}

TEST_F(Bench, NoEvictionLimitsTheBatchToWhatTheCacheHolds) {
  const Json report =
      written("throughput --scheduler_policy guaranteed_no_evict --max_total_token_num 320");
  EXPECT_EQ(report["world_info"]["max_batch_size"], 2);
  EXPECT_EQ(report["world_info"]["scheduling_policy"], "GUARANTEED_NO_EVICT");
  EXPECT_FALSE(report.contains("streaming_metrics"));
}

TEST_F(Bench, RefusesBeforeTheModelLoads) {
  for (const auto& [arguments, reason] : std::vector<std::pair<std::string, std::string>>{
           {"throughput --engine_dir /e", "--model_dir"},
           {"throughput --tp 2", "--tp: only 1 is offered"},
           {"throughput --backend pytorch", "--backend: chooses among"},
           {"throughput --kv_cache_free_gpu_mem_fraction 0.9", "--max_total_token_num"},
           {"throughput --disable_chunked_context", "--max_num_tokens"},
           {"throughput --model_path /m", "keep one"},
           {"throughput --eos_id 275", "--eos_id"},
           {"throughput --max_seq_len 72", "d.jsonl:3: output_tokens is 70"},
           {"throughput --max_seq_len 2000", "at most 1024"},
           {"throughput --sampler_options " + yaml("max_tokens: 5"), "'max_tokens' is not offered"},
           {"latency --max_batch_size 4", "bench throughput"},
           {"latency --report_json " + dataset_, "also the file of --dataset"},
           {fmt::format("latency --report_json {0} --output_json {0}", file("x")), "also the file"},
           {"latency --request_json " + dataset_ + "/x", "cannot write"}}) {
    const Outcome outcome = bench(arguments);
    expect_refusal(outcome, reason);
    EXPECT_THAT(outcome.err, Not(HasSubstr("loaded")));
  }
  expect_refusal(run("bench latency --dataset " + dataset_), "--model_path is required");
}

TEST_F(Bench, APreparedDatasetRepeatsAndRuns) {
  const std::string uniform =
      "token-unif-dist --num-requests 5 --input-min 3 --input-max 9 --output-min 2 --output-max 2";
  const auto made = [&](const std::string& arguments) {
    EXPECT_EQ(prepare(arguments).status, 0);
    return contents("made");
  };
  EXPECT_EQ(made(uniform), made("--random-seed 420 " + uniform));
  EXPECT_NE(made(uniform), made("--random-seed 1 " + uniform));

  made(
      "token-norm-dist --num-requests 4 --input-mean 20 --input-stdev 0 --output-mean 3 "
      "--output-stdev 0");
  dataset_ = file("made");
  const Json requests = written("throughput")["request_info"];
  EXPECT_EQ(requests["num_requests"], 4);
  EXPECT_EQ(requests["avg_input_length"], 20);
  EXPECT_EQ(requests["avg_output_length"], 3);
}

TEST_F(Bench, PreparesASplitOfAFolderWithTheTokenizerAlone) {
  std::filesystem::remove(model_.path() / "model.safetensors");
  scratch_.write("test.jsonl", R"({"q": "a", "a": "xy"})");
  const Outcome outcome = prepare(
      "real-dataset --dataset-split test --dataset-prompt P --dataset-input-key q "
      "--dataset-output-key a --dataset-name " +
      scratch_.path().string());
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(contents("made"), "{\"task_id\":0,\"input_ids\":[256,80,32,97],\"output_tokens\":3}\n");
}

TEST_F(Bench, PreparingRefusesAndWritesNothing) {
  const std::string rows = "real-dataset --dataset-input-key prompt --dataset-name ";
  const std::string file_alone = rows + dataset_;
  const std::string complete = file_alone + " --output-len-dist 5,1";
  for (const auto& [arguments, reason] : std::vector<std::pair<std::string, std::string>>{
           {"token-norm-dist --num-requests 1", "--input-mean is required"},
           {"token-unif-dist --num-requests 1 --input-min 9 --input-max 3 --output-min 1 "
            "--output-max 1",
            "--input-min 9 is more than --input-max 3"},
           {rows + "openai/gsm8k --output-len-dist 5,1", "not fetched from the hub"},
           {file_alone, "give one of"},
           {file_alone + " --output-len-dist 5", "MEAN,STDEV"},
           {complete, "d.jsonl:1: prompt: has no text"},
           {complete + " --dataset-split test", "has no splits"},
           {complete + " --dataset-prompt a --dataset-prompt-key b", "keep one"},
           {complete + " --rand-task-id 1 2", "LoRA"}}) {
    expect_refusal(prepare(arguments), reason);
  }
  EXPECT_FALSE(std::filesystem::exists(file("made")));
}

}  // namespace
}  // namespace assay::testing
