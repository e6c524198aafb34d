#include "cli/cli.h"
#include "support/quantized_model.h"

namespace assay::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class Measuring : public Cli {
 protected:
  std::string text() const {
    std::string counting;
    for (int i = 0; i < 100; ++i) counting += fmt::format("{} ", i * i);
    return scratch_.write("text.txt", counting);
  }
  std::string out(const std::string& name = "") const { return scratch_.path() / "out put" / name; }

  Outcome compare(const std::string& arguments) const {
    return with_model(
        fmt::format("compare --output '{}' --num_requests 2 --input_tokens 4 "
                    "--output_tokens 3 --runs 2 {}",
                    out(), arguments));
  }
  Outcome validate(const std::string& profile, const std::string& arguments = "") const {
    return run(
        fmt::format("validate-evidence --file '{}.evidence.json' {}", out(profile), arguments));
  }
};

TEST_F(Measuring, EvalKlAgreesWithEvalPpl) {
  const std::string data = " --json --window 16 --max_tokens 40 --dataset " + text();
  const Json kl = with_model("eval kl --quant_type q4" + data).json();
  EXPECT_EQ(kl["tokens"], 40);
  EXPECT_GT(kl["mean_kl"], 0);
  EXPECT_EQ(kl["perplexity"], with_model("eval ppl --quant_type q4" + data).json()["perplexity"]);
  EXPECT_EQ(kl["baseline_perplexity"], with_model("eval ppl" + data).json()["perplexity"]);
}

TEST_F(Measuring, EvalKlWritesItsOwnTextRepeatably) {
  const Outcome first = with_model("eval kl --quant_type q8 --max_tokens 150 --threads 1");
  EXPECT_THAT(first.out, AllOf(HasSubstr("150 tokens"), HasSubstr("top-1 agreement")));
  EXPECT_EQ(first.out, with_model("eval kl --quant_type q8 --max_tokens 150 --threads 2").out);
}

TEST_F(Measuring, EvalRefusesWhatCannotBeMeasured) {
  expect_refusal(with_model("eval ppl"), "--dataset is required");
  expect_refusal(with_model("eval kl --window 64"), "give --dataset");
  expect_refusal(with_model("eval ppl --window 2000 --dataset " + text()), "at most 1024");
  expect_refusal(run("eval klx --dataset ppl"), "did you mean 'kl'");
  expect_refusal(with_model("eval ppl --dataset /dev/null"), "a pipe or a device");
  const TinyModel other({{"vocab_size", "280"}});
  write_tiny_tokenizer(other.path());
  expect_refusal(with_model("eval kl --baseline_dir " + other.path().string()), "vocabularies");
}

TEST_F(Measuring, CompareGatesOnItsBudgetsAndItsEvidenceReplays) {
  const std::string mix = yaml(
      "# by someone\nquant_type: q8\nmix_bits:\n"
      "  - {name: down_proj, quant_type: W4A16, layer_nums: [1]}\n");
  const std::string both = fmt::format(
      "--llm_kv_type int8kv --llm_kv_quant_group_size 4 "
      "--quant_type Q8 --quant_cfg {} --window 8 --dataset {}",
      mix, text());
  const Outcome passed = compare(both + " --max_ppl_increase 50");
  EXPECT_EQ(passed.status, 0) << passed.err;
  EXPECT_THAT(passed.out, AllOf(HasSubstr("q8+int8kv"), HasSubstr("mix+int8kv")));

  const Outcome failed = compare(both + " --max_kl 0 --json");
  EXPECT_EQ(failed.status, 1);
  EXPECT_THAT(failed.err,
              AllOf(HasSubstr("0 of 2 candidates passed"), Not(HasSubstr("measuring"))));
  EXPECT_EQ(failed.json()[2]["verdict"], "fail");

  const Outcome replayed = validate("mix+int8kv", "--replay --model_dir " + model_.path().string());
  EXPECT_EQ(replayed.status, 0) << replayed.err;
  EXPECT_EQ(replayed.json()["checked"].back(), "replay");
  EXPECT_EQ(replayed.json()["verdict"], "fail");

  std::filesystem::remove(out("logs/q8+int8kv/scores.jsonl"));
  const Outcome invalid = validate("q8+int8kv");
  EXPECT_EQ(invalid.status, 2);
  EXPECT_EQ(invalid.json()["valid"], false);
  EXPECT_EQ(invalid.json()["faults"][0]["pointer"], "/raw_logs/scores");
}

TEST_F(Measuring, CompareReportsEveryFaultBeforeItLoadsOrWrites) {
  const std::string data = scratch_.write("bad.jsonl", "{\"text\": \"fine\"}\n\n{\"text\": 5}\n");
  const Outcome outcome = compare("--quant_type q9 --max_accuracy_drop 1 --dataset " + data);
  for (const char* reason : {"bad.jsonl:3: text", "'q9'", "--gsm8k"})
    expect_refusal(outcome, reason);
  EXPECT_FALSE(std::filesystem::exists(out()));
  expect_refusal(compare(""), "name a candidate");
}

TEST_F(Measuring, AQuantizedCheckpointIsACandidateButNoBaseline) {
  TinyModel plain({{"hidden_size", "64"}, {"intermediate_size", "128"}, {"head_dim", "16"}});
  TinyModel awq({{"hidden_size", "64"}, {"intermediate_size", "128"}, {"head_dim", "16"}});
  save_as_awq(awq);
  for (const TinyModel* it : {&plain, &awq}) write_tiny_tokenizer(it->path());
  const std::string plain_dir = plain.path();
  const std::string awq_dir = awq.path();
  expect_refusal(run("eval kl --model_dir " + awq_dir), "cannot be the baseline");

  const Outcome outcome =
      run(fmt::format("compare --json --output '{}' --model_dir {} --quant_dir {} --max_tokens 20 "
                      "--num_requests 1 --runs 1",
                      out(), plain_dir, awq_dir));
  const std::string profile = outcome.json()[1]["profile"];
  expect_refusal(validate(profile, "--replay --model_dir " + awq_dir), "--baseline_dir");
  EXPECT_EQ(validate(profile, "--model_dir " + plain_dir).status, 2);
  EXPECT_EQ(validate(profile,
                     fmt::format("--replay --model_dir {} --baseline_dir {}", awq_dir, plain_dir))
                .status,
            0);
}

TEST_F(Measuring, ValidateEvidenceTakesAnyOtherRecordForAscends) {
  const std::string file =
      scratch_.write("r.json", R"({"schema_version": "1.1.0", "run_id": "r"})");
  const Outcome outcome = run("validate-evidence --file " + file);
  EXPECT_EQ(outcome.status, 2);
  EXPECT_EQ(outcome.json()["run_id"], "r");
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("/profile: "), HasSubstr("/raw_logs: ")));
  expect_refusal(with_model("validate-evidence --file " + file), "assay's own records");
}

}  // namespace
}  // namespace assay::testing
