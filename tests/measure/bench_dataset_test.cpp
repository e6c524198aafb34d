#include "measure/bench_dataset.h"

#include <rapidcheck.h>

#include <set>

#include "measure/dataset_makers.h"
#include "measure/engine_load.h"
#include "measure/sampler_options.h"
#include "measure/statistics.h"
#include "support/refusal.h"
#include "support/temp_dir.h"
#include "support/tiny_tokenizer.h"

namespace assay::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Lt;

class BenchDataset : public ::testing::Test {
 protected:
  static constexpr Token kBos = 256;
  static constexpr Model::Limits kLimits{.vocabulary = 259, .context = 200, .cache_pages = 8};

  static Tokenizer tokenizer_in(const TempDir& folder) {
    write_tiny_tokenizer(folder.path());
    return Tokenizer::load(folder.path());
  }

  std::vector<Request> read(std::string_view text, std::size_t most = 0) const {
    return read_bench_dataset(folder_.write("d.jsonl", text), tokenizer_, kLimits, most);
  }

  std::vector<Request> from_rows(std::string_view text, const RowRecipe& recipe) const {
    return requests_from_rows(folder_.write("rows.jsonl", text), recipe, tokenizer_, 1);
  }

  Sampling sampling(std::string_view text) const {
    return read_sampler_options(folder_.write("s.yaml", text));
  }

  TempDir folder_;
  Tokenizer tokenizer_ = tokenizer_in(folder_);
};

TEST_F(BenchDataset, IdsWinOverTheirFormerNameAndOverText) {
  const auto requests = read(R"({"input_ids": [1], "logits": [2], "prompt": "a", "output_tokens": 5}
{"task_id": 1, "logits": [2], "prompt": "a", "output_tokens": 6}
{"input_ids": null, "prompt": "a", "output_tokens": 7, "media_paths": [], "lora_request": null})");
  ASSERT_EQ(requests.size(), 3);
  EXPECT_THAT(requests[0].prompt, ElementsAre(1));
  EXPECT_THAT(requests[1].prompt, ElementsAre(2));
  EXPECT_THAT(requests[2].prompt, ElementsAre(kBos, 'a'));
  EXPECT_EQ(requests[2].max_new_tokens, 7);
  EXPECT_TRUE(requests[2].ignore_eos);
}

TEST_F(BenchDataset, NamesTheLineOfEachFault) {
  for (const auto& [line, fault] : std::initializer_list<std::pair<const char*, const char*>>{
           {R"({"prompt": "a"})", "output_tokens: is missing"},
           {R"({"prompt": "a", "output_tokens": 0})", "output_tokens: expected an integer from 1"},
           {R"({"prompt": "a", "output_tokens": 199})",
            "output_tokens is 199 and the prompt has 2"},
           {R"({"output_tokens": 1})", "has neither"},
           {R"({"input_ids": [], "output_tokens": 1})", "input_ids: is empty"},
           {R"({"input_ids": [1, 259], "output_tokens": 1})", "input_ids[1]: expected an integer"},
           {R"({"prompt": "a", "media_paths": ["a.png"]})", "media_paths: no model here"},
           {R"({"prompt": "a", "lora_request": {"lora_int_id": 1}})", "lora_request: LoRA"},
           {R"({"turns": ["a", "b"], "output_tokens": 1})", "turns: a request here has one turn"},
           {"[1]", "expected an object"}}) {
    const std::string text = fmt::format("{{\"prompt\": \"a\", \"output_tokens\": 1}}\n\n{}", line);
    EXPECT_THAT([&] { read(text); }, refused_with(fmt::format("d.jsonl:3: {}", fault)));
  }
  EXPECT_THAT([&] { read("\n"); }, refused_with("d.jsonl: has no requests"));
}

TEST_F(BenchDataset, LinesPastTheCapNeedNotFit) {
  EXPECT_EQ(read(R"({"prompt": "a", "output_tokens": 1}
{"prompt": "a", "output_tokens": 999})",
                 1)
                .size(),
            1);
}

TEST_F(BenchDataset, ReadsWhatItWritesAndDamageIsRefusedOrRuns) {
  const auto prompts =
      rc::gen::nonEmpty(rc::gen::container<std::vector<Token>>(rc::gen::inRange(0, 259)));
  EXPECT_TRUE(rc::check([&] {
    std::vector<Request> requests(*rc::gen::inRange(1, 4));
    for (Request& it : requests) it = fixed_request(*prompts, *rc::gen::inRange(1, 90));
    std::string text = bench_dataset_text(requests);
    RC_ASSERT(bench_dataset_text(read(text)) == text);

    text[*rc::gen::inRange<std::size_t>(0, text.size())] =
        *rc::gen::elementOf(std::string("09-.e,:[]{}\"\n \xff"));
    try {
      requests = read(text);
    } catch (const InputError& error) {
      RC_ASSERT(std::string(error.what()).contains("d.jsonl:"));
    }
    for (const Request& request : requests) validate(request, kLimits, "");
  }));
}

TEST_F(BenchDataset, DrawsTheLengthsAskedForAndNoSpecialToken) {
  std::vector<double> inputs;
  std::set<int> outputs;
  for (const Request& request :
       draw_requests(tokenizer_, 2000, normal_lengths(50, 5), uniform_lengths(3, 5), 1)) {
    inputs.push_back(request.prompt.size());
    outputs.insert(*request.max_new_tokens);
    ASSERT_THAT(request.prompt, Each(Lt(kBos)));
  }
  EXPECT_NEAR(Sample(inputs).mean(), 50.5, 0.3);  // Rounded up.
  EXPECT_NEAR(Sample(inputs).deviation(), 5, 0.3);
  EXPECT_THAT(outputs, ElementsAre(3, 4, 5));
}

TEST_F(BenchDataset, DrawnLengthsHaveBounds) {
  for (const Request& request :
       draw_requests(tokenizer_, 50, normal_lengths(1, 10), normal_lengths(7, 0), 1)) {
    EXPECT_FALSE(request.prompt.empty());
    EXPECT_EQ(request.max_new_tokens, 7);
  }
  const Lengths huge = normal_lengths(kMaxDrawnLength, 0);
  EXPECT_THAT([&] { draw_requests(tokenizer_, 1000, huge, huge, 1); },
              refused_with("the limit is"));
}

TEST_F(BenchDataset, RowsBecomeRequests) {
  constexpr std::string_view kRows = R"({"p": "P", "q": "long one", "a": "x"}
{"p": "P", "q": "b", "a": "xyz"}
{"p": "Q", "q": "c", "a": ""}
{"p": "R", "q": "d", "a": "x"})";
  const auto requests = from_rows(kRows, {.prompt_key = "p",
                                          .input_key = "q",
                                          .output_key = "a",
                                          .max_input_tokens = 4,
                                          .max_requests = 2});
  ASSERT_EQ(requests.size(), 2);
  EXPECT_THAT(requests[0].prompt, ElementsAre(kBos, 'P', ' ', 'b'));
  EXPECT_EQ(requests[0].max_new_tokens, 4);

  RowRecipe recipe{.preamble = "Z", .input_key = "q", .output = normal_lengths(9, 0)};
  const Request last = from_rows(kRows, recipe).back();
  EXPECT_THAT(last.prompt, ElementsAre(kBos, 'Z', ' ', 'd'));
  EXPECT_EQ(last.max_new_tokens, 9);
  EXPECT_THAT([&] { from_rows(R"({"text": "a", "n": 1})", recipe); },
              refused_with("rows.jsonl:1: q: has no text; this row's texts are 'text'"));
  EXPECT_THAT([&] { from_rows(R"({"q": "a", "image": "a.png"})", recipe); }, refused_with("image"));
  recipe.max_input_tokens = 1;
  EXPECT_THAT([&] { from_rows(kRows, recipe); }, refused_with("every row is longer"));
}

TEST_F(BenchDataset, SamplerOptionsAreGreedyUnlessTheyAskForSampling) {
  const Sampling greedy =
      sampling("repetition_penalty: 1.5\ntop_k: null\nn: 1\nuse_beam_search: no");
  EXPECT_EQ(greedy.temperature, 0);
  EXPECT_EQ(greedy.repetition_penalty, 1.5);
  EXPECT_EQ(sampling("top_k: 40").temperature, 1);
  const Sampling sampled = sampling("temperature: 2\ntop_p: .5\nmin_p: 1e-3\nseed: 5000000000");
  EXPECT_EQ(sampled.temperature, 2);
  EXPECT_EQ(sampled.top_p, 0.5);
  EXPECT_EQ(sampled.min_p, 1e-3F);
  EXPECT_EQ(sampled.seed, 5'000'000'000);
}

TEST_F(BenchDataset, SamplerOptionsReportEveryFaultWithItsPlace) {
  EXPECT_THAT([&] { sampling("top_p: 2\ntemprature: 1\ntop_k: 0.5\nn: 2\nmin_p: 0,1\nseed: [1]"); },
              refused_with("s.yaml:1:8: top_p: top_p must be from 0 to 1",
                           "did you mean 'temperature'", "s.yaml:3:8: top_k: got",
                           "s.yaml:4:4: n:", "s.yaml:5:8: min_p:", "s.yaml:6:7: seed:"));
  EXPECT_THAT([&] { sampling("use_beam_search: true"); }, refused_with("no beam search"));
  EXPECT_THAT([&] { sampling("temperature: [1]"); }, refused_with("expected a number"));
  EXPECT_THAT([&] { sampling(""); }, refused_with("expected a mapping"));
}

}  // namespace
}  // namespace assay::testing
