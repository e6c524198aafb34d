#include "measure/gsm8k.h"

#include <rapidcheck.h>

#include "support/refusal.h"
#include "support/temp_dir.h"
#include "support/tiny_tokenizer.h"

namespace assay::testing {
namespace {

using gsm8k::extract_answer;
using ::testing::ElementsAre;
using ::testing::Optional;

// Each expectation is what LightLLM's function returns.
TEST(Gsm8kAnswer, IsTheNumberAfterTheFirstMarkerThatHasOne) {
  EXPECT_EQ(extract_answer("3 + 4 = 7\n#### 18 and then 5"), "18");
  EXPECT_EQ(extract_answer("#### $3 ####\n\t-4 #### 5"), "-4");
  EXPECT_EQ(extract_answer("#####1,234,567"), "1234567");
  EXPECT_EQ(extract_answer("#### 18.5"), "18");
  EXPECT_EQ(extract_answer("####\u00a0\x1c"
                           "7 8"),
            "7");
  EXPECT_EQ(extract_answer("#### -00 9"), "0");
  EXPECT_EQ(extract_answer("#### 123456789012345678901234567890"),
            "123456789012345678901234567890");
}

TEST(Gsm8kAnswer, IsOtherwiseTheLastRunOfDigits) {
  EXPECT_EQ(extract_answer("It costs 18.50"), "50");
  EXPECT_EQ(extract_answer("from 3 to -2."), "2");
  EXPECT_EQ(extract_answer("1, 2,3"), "23");
  EXPECT_EQ(extract_answer("$18.00"), "0");
  EXPECT_EQ(extract_answer("#### 05 #### 6 or 7"), "7");
}

TEST(Gsm8kAnswer, IsInvalidWherePythonReadsNoNumber) {
  for (const char* reply :
       {"", "none", "#### -", "4 at 3.05", "#### 007", "4 or \u0661", "4\uff12"}) {
    EXPECT_EQ(extract_answer(reply), std::nullopt) << reply;
  }
}

TEST(Gsm8kAnswer, AMarkedNumberSurvivesWhateverSurroundsIt) {
  const auto noise = rc::gen::container<std::string>(rc::gen::elementOf(std::string("019 -.,\na")));
  EXPECT_TRUE(rc::check([&](std::int64_t number) {
    const std::string before = *noise;
    const std::string after = *noise;
    RC_ASSERT(extract_answer(fmt::format("{}#### {} {}", before, number, after)).value() ==
              std::to_string(number));
    if (const auto found = extract_answer(before)) {
      RC_ASSERT(extract_answer(*found).value() == *found);
    }
  }));
}

class Gsm8k : public ::testing::Test {
 protected:
  static constexpr std::string_view kRows = R"({"question": "A?", "answer": "<<1>>\n#### 1"}
{"question": "B?", "answer": "#### 2,000"}

{"question": "C?", "answer": "#### -3"}
{"question": "D?", "answer": "#### 4"}
)";

  std::vector<gsm8k::Question> read(std::string_view rows, gsm8k::Protocol protocol) const {
    return read_questions(folder_.write("rows.jsonl", rows), protocol);
  }

  TempDir folder_;
};

TEST_F(Gsm8k, TheFirstRowsAreExamplesAndTheNextAreAsked) {
  const auto questions = read(kRows, {.shots = 1, .questions = 2});
  ASSERT_EQ(questions.size(), 2);
  EXPECT_EQ(questions[0].label, "2000");
  EXPECT_EQ(questions[1].text, "C?");
  EXPECT_EQ(questions[1].prompt, "Question: A?\nAnswer: <<1>>\n#### 1\n\nQuestion: C?\nAnswer:");
  EXPECT_EQ(read(kRows, {.shots = 0, .questions = 4})[0].prompt, "Question: A?\nAnswer:");
}

TEST_F(Gsm8k, RefusesTooFewRowsAndAnyBadLine) {
  EXPECT_THAT([&] { read(kRows, {.shots = 2, .questions = 3}); }, refused_with("has 4 rows"));
  const std::string rows = std::string(kRows) + R"({"question": "E?", "answer": "many"}
{"problem": "F?"}
{"question")";
  EXPECT_THAT([&] { read(rows, {.shots = 1, .questions = 1}); },
              refused_with("rows.jsonl:6: answer: gives no number",
                           "rows.jsonl:7: question: is missing", "rows.jsonl:8: "));
}

TEST_F(Gsm8k, RequestsAreGreedyAndEndWhereTheContextDoes) {
  write_tiny_tokenizer(folder_.path());
  const gsm8k::Protocol protocol{.shots = 0, .questions = 1, .max_new_tokens = 50};
  const auto request = [&](int context) {
    return make_requests(read(kRows, protocol), protocol, Tokenizer::load(folder_.path()),
                         {.vocabulary = 259, .context = context, .cache_pages = 8})[0];
  };
  const Request roomy = request(100);
  EXPECT_EQ(roomy.prompt.size(), 21);
  EXPECT_EQ(roomy.prompt[0], 256);
  EXPECT_EQ(roomy.sampling.temperature, 0);
  EXPECT_EQ(roomy.max_new_tokens, 50);
  EXPECT_FALSE(roomy.ignore_eos);
  EXPECT_THAT(roomy.stop,
              ElementsAre("Question", "Assistant:", "<|separator|>", "Human:", "\n\nQuestion"));
  EXPECT_EQ(request(22).max_new_tokens, 1);
  EXPECT_THAT([&] { request(21); }, refused_with("question 1 has 21 tokens"));
}

TEST_F(Gsm8k, AnInvalidReplyIsWrong) {
  const std::vector<std::string> replies{"#### 1", "2000 in all", "-3", "no idea"};
  const gsm8k::Marks marks(read(kRows, {.shots = 0, .questions = 4}), replies);
  EXPECT_THAT(marks.right, ElementsAre(true, true, false, false));
  EXPECT_THAT(marks.answers[2], Optional(std::string("3")));
  EXPECT_EQ(marks.accuracy().value, 0.5);
  EXPECT_EQ(marks.accuracy().low, proportion(2, 4).low);
  EXPECT_EQ(marks.invalid_share(), 0.25);
}

}  // namespace
}  // namespace assay::testing
