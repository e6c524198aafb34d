#include "measure/passages.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "support/refusal.h"
#include "support/tiny_model.h"
#include "support/tiny_tokenizer.h"

namespace assay::testing {
namespace {

using ::testing::ElementsAre;

constexpr Token kBos = 256;

const Preflight& tiny_preflight() {
  static const TinyModel kModel;
  static const Preflight kPreflight = [] {
    write_tiny_tokenizer(kModel.path());
    return preflight({.model_dir = kModel.path()}, ChatUse::kOptional);
  }();
  return kPreflight;
}

/// Each passage as text, with ^ for BOS, # for another special token and | before what is scored.
std::vector<std::string> read(const std::string& name, std::string_view contents,
                              Windows windows = {}, std::optional<int> max_tokens = {}) {
  const TempDir folder;
  std::vector<std::string> texts;
  for (const Passage& passage :
       read_passages(folder.write(name, contents), tiny_preflight(), windows, max_tokens)) {
    std::string& text = texts.emplace_back();
    for (const Token token : passage.tokens) {
      text += token < kBos ? static_cast<char>(token) : token == kBos ? '^' : '#';
    }
    text.insert(passage.first_scored, "|");
  }
  return texts;
}

TEST(Passages, AreWindowsThatEachStartAsATextDoes) {
  EXPECT_THAT(read("a.txt", "abcdefgh", {.tokens = 4}), ElementsAre("^|abc", "^|def", "^|gh"));
  EXPECT_THAT(read("a.txt", "abcdefgh", {.tokens = 4, .skipped = 2}),
              ElementsAre("^ab|c", "^de|f"));
  EXPECT_THAT(read("a.txt", "abcdefgh", {.tokens = 4}, 4), ElementsAre("^|abc", "^|d"));
}

TEST(Passages, ReadAWindowsFileLikeAnyOther) {
  EXPECT_EQ(read("a.txt", "\xEF\xBB\xBFone\r\ntwo\r\n"), read("a.txt", "one\ntwo\n"));
}

TEST(Passages, ComeFromEveryKindOfRow) {
  EXPECT_THAT(read("A.JSONL", R"({"text": "a"}
                                 {"prompt": "b", "completion": "c"}
                                 {"prompt": "b", "response": "C"}
                                 {"question": "d", "answer": "e"}
                                 {"text": ""}
                                 {"input_ids": [256, 102]}
                                 {"messages": [{"role": "user", "content": "g"}]})"),
              ElementsAre("^|a", "^|bc", "^|bC", "^|d\ne", "^|f", "^|#user\ng#"));
}

TEST(Passages, NameTheLineOfAFaultEvenPastTheBound) {
  const auto second_line = [](const std::string& line) {
    return [=] { read("a.jsonl", "{\"text\": \"abc\"}\n" + line, {}, 1); };
  };
  EXPECT_THAT(second_line("{\"text\": "), refused_with("a.jsonl:2"));
  EXPECT_THAT(second_line("{\"text\": 3}"), refused_with("a.jsonl:2: text"));
  EXPECT_THAT(second_line("{\"body\": \"x\"}"), refused_with("a.jsonl:2", "'text'"));
  EXPECT_THAT(second_line("{\"input_ids\": [275]}"), refused_with("a.jsonl:2", "274"));
  EXPECT_THAT([] { read("a.txt", "abc\ncaf\xE9", {}, 1); }, refused_with("a.txt:2", "UTF-8"));
  EXPECT_THAT([] { read("a.txt", ""); }, refused_with("a.txt", "nothing to score"));
}

TEST(Passages, ALongFileIsCheckedToItsEndWhereverItsCharactersLie) {
  std::string text;
  while (text.size() < 3 << 20) text += "日本";
  EXPECT_NO_THROW(read("a.txt", text, {}, 1));
  EXPECT_THAT([&] { read("a.txt", text + "\n\xE6", {}, 1); }, refused_with("a.txt:2", "UTF-8"));
}

RC_GTEST_PROP(Passages, ABoundGivesTheStartOfTheWhole, ()) {
  const Windows windows{*rc::gen::inRange(8, 40), *rc::gen::inRange(0, 6)};
  const int bound = *rc::gen::inRange(1, 300);
  const auto piece = *rc::gen::element<std::string>("é\r\n", "<|eos|><|start|>", "日本 ");
  std::string text;
  while (text.size() < 12000) text += piece;

  std::vector<std::string> whole = read("a.txt", text, windows);
  const std::vector<std::string> start = read("a.txt", text, windows, bound);
  whole.resize(start.size());
  whole.back().resize(start.back().size());
  RC_ASSERT(start == whole);
  int scored = 0;
  for (const std::string& passage : start) scored += passage.size() - (windows.skipped + 2);
  RC_ASSERT(scored == bound);
}

}  // namespace
}  // namespace assay::testing
