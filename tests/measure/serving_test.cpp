#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "measure/serving/datasets.h"
#include "measure/serving/result.h"
#include "measure/serving/synthetic.h"
#include "support/refusal.h"
#include "support/temp_dir.h"
#include "support/tiny_tokenizer.h"

namespace assay::testing {
namespace {

using namespace serving;
using ::testing::DoubleEq;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::StartsWith;

class ServingBenchmark : public ::testing::Test {
 protected:
  /// Each word is one token to draw and several to encode, as happens with real tokenizers.
  static Tokenizer write_and_load_tokenizer(const TempDir& where) {
    write_tiny_tokenizer(where.path(), {"ab", "the", "é", "\xf0\x9f"});
    return Tokenizer::load(where.path());
  }

  TempDir folder;
  Tokenizer tokenizer = write_and_load_tokenizer(folder);
  std::mt19937_64 random{1};  // NOLINT(bugprone-random-generator-seed)
};

TEST_F(ServingBenchmark, DrawsGammaGapsAtExactlyTheRate) {
  for (const double burstiness : {0.25, 1.0, 4.0}) {
    std::vector<double> gaps = Arrivals{50, burstiness}.times(100'000, random);
    EXPECT_EQ(gaps.back(), 2000);
    std::adjacent_difference(gaps.begin(), gaps.end(), gaps.begin());
    const Sample sample(gaps);
    EXPECT_GE(sample.minimum(), 0);
    EXPECT_NEAR(sample.deviation() / sample.mean() * std::sqrt(burstiness), 1, 0.03);
  }
  EXPECT_THAT((Arrivals{2, INFINITY}.times(4, random)), ElementsAre(0.5, 1, 1.5, 2));
  EXPECT_THAT(Arrivals().times(3, random), ElementsAre(0, 0, 0));
}

TEST_F(ServingBenchmark, RampsTheRateUp) {
  const auto times = [&](Ramp ramp) {
    return Arrivals{.burstiness = INFINITY, .ramp = ramp}.times(3, random);
  };
  EXPECT_THAT(times({false, 2, 8}), ElementsAre(0.5, DoubleEq(0.7), DoubleEq(0.825)));
  EXPECT_THAT(times({true, 2, 8}), ElementsAre(0.5, DoubleEq(0.75), DoubleEq(0.875)));
}

TEST_F(ServingBenchmark, WritesPromptsOfExactLengthThatSharePrefixes) {
  const SyntheticShape shape{
      .prefixes = 3, .prefix_length = 40, .input_length = 200, .output_length = 5};
  std::set<std::string> prefixes, prompts;
  for (const Query& query : synthetic_queries(shape, 50, tokenizer, random)) {
    EXPECT_EQ(tokenizer.encode(query.prompt, AddSpecialTokens::kYes).size(), 241);
    EXPECT_THAT(query, FieldsAre(::testing::_, 241, 5));
    prefixes.insert(query.prompt.substr(0, 40));
    prompts.insert(query.prompt);
  }
  EXPECT_EQ(prefixes.size(), 3);
  EXPECT_EQ(prompts.size(), 50);
}

TEST_F(ServingBenchmark, SpreadsLengthsOverTheirRange) {
  const SyntheticShape shape{
      .input_length = 10, .output_length = 2, .input_ratio = 0.15, .output_ratio = 0.9};
  std::set<int> inputs, outputs;
  for (const Query& query : synthetic_queries(shape, 200, tokenizer, random)) {
    inputs.insert(query.input_tokens - added_tokens(tokenizer));
    outputs.insert(query.output_tokens);
  }
  EXPECT_THAT(inputs, ElementsAre(8, 9, 10, 11, 12));
  EXPECT_THAT(outputs, ElementsAre(1, 2, 3, 4));
}

TEST_F(ServingBenchmark, TakesTheShareGptConversationsThatFit) {
  const auto entry = [](const std::string& prompt, const std::string& reply) {
    return Json{{"conversations", {{{"value", prompt}}, {{"value", reply}}}}};
  };
  const Json entries{entry("hi", "too short a prompt"),
                     entry("first", "reply"),
                     {{"conversations", Json::array()}},
                     entry(std::string(1024, 'x'), "too long with BOS"),
                     entry("second", "a"),
                     entry("third", std::string(2048, 'x'))};
  const auto path = folder.write("chats.json", entries.dump(2));
  EXPECT_THAT(Dataset::read_sharegpt(path, {}).queries(9, tokenizer),
              ElementsAre(FieldsAre("first", 6, 6)));
  std::vector<Query> queries = Dataset::read_sharegpt(path, 1).queries(2, tokenizer);
  EXPECT_THAT(queries, ElementsAre(FieldsAre("first", 6, 1), FieldsAre("second", 7, 1)));
  oversample(queries, 7, random);
  EXPECT_EQ(queries.size(), 7);
  EXPECT_THAT([&] { Dataset::read_sharegpt(path, 2048).queries(1, tokenizer); },
              refused_with("chats.json: no conversation has"));
}

TEST_F(ServingBenchmark, SaysWhereADatasetIsMalformed) {
  const auto sharegpt = [&](const char* text) {
    return [=, this] { Dataset::read_sharegpt(folder.write("a.json", text), {}); };
  };
  EXPECT_THAT(sharegpt("[\n{,}]"), refused_with("a.json", "line 2, column 2"));
  EXPECT_THAT(sharegpt(R"([{"conversations": []}, {"conversations": [{"value": "a"}, {}]}])"),
              refused_with("a.json: [1].conversations[1].value: is missing"));
  EXPECT_THAT(sharegpt(R"([{"image": "cat.png"}])"), refused_with("[0].image: only text"));
  EXPECT_THAT(sharegpt(""), refused_with("no conversation"));
  const auto path = folder.write("b.jsonl", R"({"prompt": "a", "output_tokens": 3})"
                                            "\n\n"
                                            R"({"prompt": "b"})");
  EXPECT_THAT([&] { Dataset::read_custom(path, {}); }, refused_with("b.jsonl:3: output_tokens"));
  EXPECT_EQ(Dataset::read_custom(path, 5).rows.size(), 2);
}

TEST_F(ServingBenchmark, ComputesAResultFromCompletedRequestsAlone) {
  const Measurement run{
      .due = {0, 0, 0.25, 1},
      .traces = {
          {.sent = 0,
           .chunks = {0.25, 0.5, 1.25},
           .ended = 1.5,
           .input_tokens = 5,
           .output_tokens = 9},
          {.sent = 0,
           .chunks = {0.001, 3},
           .ended = 4,
           .input_tokens = 5,
           .output_tokens = 2,
           .error = "cut"},
          {.sent = 0.5, .chunks = {1.25}, .ended = 1.25, .input_tokens = 5, .output_tokens = 1},
          {.sent = 1.25,
           .chunks = {1.5, 2.5},
           .ended = 2.5,
           .input_tokens = 5,
           .output_tokens = 2}}};
  const Contents contents{.metrics = {"ttft", "itl", "client_queue_time"},
                          .percentiles = {75, 99.9},
                          .objectives = {.ttft = 750, .tpot = 125},
                          .detailed = true};
  const Json result = result_json({.arrivals = {.ramp = Ramp{false, 1, 3}}}, contents, run);
  const Json expected = Json::parse(R"({
    "completed": 3, "failed": 1, "failure_causes": [{"count": 1, "cause": "cut"}], "duration": 4,
    "request_throughput": 0.75, "output_throughput": 3, "total_token_throughput": 6.75,
    "request_goodput": 0.5, "max_output_tokens_per_s": 6, "max_concurrent_requests": 2,
    "median_ttft_ms": 250, "p75_ttft_ms": 500, "median_itl_ms": 750,
    "median_client_queue_time_ms": 250, "request_rate": "inf", "max_concurrency": null,
    "ttfts": [0.25, 0, 0.75, 0.25], "itls": [[0.25, 0.75], [], [], [1]],
    "output_lens": [9, 0, 1, 2], "queue_times": [0, 0, 0.25, 0.25], "errors": ["", "cut", "", ""]
  })");
  for (const auto& [key, value] : expected.items()) EXPECT_EQ(result.at(key), value) << key;
  EXPECT_TRUE(result.contains("p99.9_itl_ms"));
  EXPECT_FALSE(result.contains("mean_tpot_ms"));
  EXPECT_EQ(result.at("rps_change_events").size(), 3);
}

TEST_F(ServingBenchmark, NamesAResultAsVllmDoes) {
  const Contents contents{.model_id = "org/model/"};
  EXPECT_THAT(default_result_name({}, contents), StartsWith("openai-infqps-model-20"));
  EXPECT_THAT(default_result_name({.arrivals = {.rate = 2}, .concurrency = 8}, contents),
              StartsWith("openai-2.0qps-concurrency8-model-20"));
}

}  // namespace
}  // namespace assay::testing
