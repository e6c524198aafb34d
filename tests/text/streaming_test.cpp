// The detokenizer and the stop matcher, alone and chained as a reply uses them.

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>

#include "base/error.h"
#include "support/temp_dir.h"
#include "support/tiny_tokenizer.h"
#include "text/detokenizer.h"
#include "text/stop_matcher.h"
#include "text/utf8.h"

namespace assay {
namespace {

using Strings = std::vector<std::string>;

constexpr Token kEndOfText = 257;
constexpr Token kQuestionAndNewline = 259;
constexpr Token kEmojiStart = 260;
constexpr Token kEmojiEnd = 261;

const Tokenizer& tiny() {
  static const Tokenizer tokenizer = [] {
    const testing::TempDir folder;
    testing::write_tiny_tokenizer(folder.path(), {"?\n", "\xF0\x9F", "\x98\x80"});
    return Tokenizer::load(folder.path());
  }();
  return tokenizer;
}

bool is_utf8(std::string_view text) { return valid_utf8_size(text) == text.size(); }

struct Reply {
  Strings chunks;  ///< One per token, and one for the end.
  bool stopped;
};

Reply stream(const std::vector<Token>& tokens, Strings stops = {}) {
  Detokenizer detokenizer(tiny(), SpecialTokens::kSkip, true);
  StopMatcher matcher(std::move(stops));
  Strings chunks;
  chunks.reserve(tokens.size() + 1);
  for (const Token token : tokens) chunks.push_back(matcher.push(detokenizer.push(token)));
  chunks.push_back(matcher.push(detokenizer.finish()));
  chunks.back() += matcher.finish();
  return {chunks, matcher.stopped()};
}

TEST(Streaming, StopsAtAStopStringOfOneToken) {
  const Reply reply = stream({'a', '.', 'b', '.'}, {"."});
  EXPECT_EQ(reply.chunks, (Strings{"a", "", "", "", ""}));
  EXPECT_TRUE(reply.stopped);
}

TEST(Streaming, StopsInsideAToken) {
  const Reply reply = stream({kQuestionAndNewline}, {"\n"});
  EXPECT_EQ(reply.chunks, (Strings{"?", ""}));
  EXPECT_TRUE(reply.stopped);
}

TEST(Streaming, DeliversAnUnfinishedStopStringAtTheEnd) {
  const Reply reply = stream({'a', 'E', 'N'}, {"END"});
  EXPECT_EQ(reply.chunks, (Strings{"a", "", "", "EN"}));
  EXPECT_FALSE(reply.stopped);
}

TEST(Streaming, NoChunkHoldsHalfACharacter) {
  EXPECT_EQ(stream({kEmojiStart, kEmojiEnd}).chunks, (Strings{"", "😀", ""}));
  EXPECT_EQ(stream({kEmojiStart}).chunks, (Strings{"", "\uFFFD"}));
  EXPECT_EQ(stream({kEmojiStart, kEmojiEnd}, {"😁"}).chunks, (Strings{"", "😀", ""}));
}

TEST(Detokenizer, SkipsOrKeepsSpecialTokens) {
  const std::vector<Token> tokens = {'a', kEndOfText, 'b'};
  EXPECT_EQ(decode(tiny(), tokens, SpecialTokens::kSkip), "ab");
  EXPECT_EQ(decode(tiny(), tokens, SpecialTokens::kKeep), "a<|eos|>b");
}

// Table 3-11 of the Unicode Standard, and then a surrogate.
TEST(Detokenizer, ReplacesEachMaximalSubpart) {
  const std::vector<Token> truncated = {0xE1, 0x80, 0xE2, 0xF0, 0x91, 0x92, 0xF1, 0xBF, 'A'};
  EXPECT_EQ(decode(tiny(), truncated, SpecialTokens::kKeep), "\uFFFD\uFFFD\uFFFD\uFFFDA");
  EXPECT_EQ(decode(tiny(), std::vector{0xED, 0xA0, 0x80}, SpecialTokens::kKeep),
            "\uFFFD\uFFFD\uFFFD");
}

RC_GTEST_PROP(Detokenizer, ChunksAreValidAndJoinToTheWholeText, ()) {
  const auto edges = rc::gen::element(0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC1, 0xC2, 0xE0, 0xED,
                                      0xF0, 0xF4, 0xF5);
  const auto any = rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, tiny().size() + 2));
  const auto tokens = *rc::gen::container<std::vector<Token>>(rc::gen::oneOf(edges, any));
  std::string joined;
  for (const std::string& chunk : stream(tokens).chunks) {
    RC_ASSERT(is_utf8(chunk));
    joined += chunk;
  }
  RC_ASSERT(joined == decode(tiny(), tokens, SpecialTokens::kSkip));
}

RC_GTEST_PROP(Detokenizer, UndoesEncoding, ()) {
  const auto codes = *rc::gen::container<std::vector<int>>(rc::gen::oneOf(
      rc::gen::inRange(0, 0x100), rc::gen::inRange(0, 0xD800), rc::gen::inRange(0xE000, 0x110000)));
  std::string text;
  for (const int code : codes) append_character(code, text);
  const std::vector<Token> tokens = tiny().encode(text, AddSpecialTokens::kYes);
  RC_ASSERT(decode(tiny(), tokens, SpecialTokens::kSkip) == text);
}

std::optional<std::size_t> first_stop(std::string_view text, const Strings& stops) {
  for (std::size_t end = 1; end <= text.size(); ++end) {
    for (std::size_t begin = 0; begin < end; ++begin) {
      if (std::ranges::count(stops, text.substr(begin, end - begin)) > 0) return begin;
    }
  }
  return std::nullopt;
}

RC_GTEST_PROP(StopMatcher, AgreesWithAPlainSearchHoweverTextIsSplit, ()) {
  const auto letter = rc::gen::element('a', 'b');
  const auto stop = rc::gen::mapcat(rc::gen::inRange(2, 9), [=](int size) {
    return rc::gen::container<std::string>(size, letter);
  });
  const auto stops = *rc::gen::container<Strings>(*rc::gen::inRange(0, 4), stop);
  const auto pieces =
      *rc::gen::container<Strings>(rc::gen::resize(5, rc::gen::container<std::string>(letter)));

  StopMatcher matcher(stops);
  std::string text;
  std::string delivered;
  for (const std::string& piece : pieces) {
    text += piece;
    delivered += matcher.push(piece);
    if (matcher.stopped() || delivered == text) continue;
    const std::string held = text.substr(delivered.size());
    RC_ASSERT(std::ranges::any_of(stops, [&](const auto& one) { return one.starts_with(held); }));
  }
  delivered += matcher.finish();

  const std::optional<std::size_t> cut = first_stop(text, stops);
  RC_ASSERT(matcher.stopped() == cut.has_value());
  RC_ASSERT(delivered == text.substr(0, cut.value_or(text.size())));
}

// A quadratic search, or copying what is held at each push, would take minutes.
TEST(StopMatcher, HandlesALongStopStringThatKeepsAlmostMatching) {
  constexpr std::size_t kSize = 1 << 20;
  StopMatcher matcher({std::string(kSize, 'a') + "b"});
  std::size_t delivered = 0;
  for (std::size_t i = 0; i < 2 * kSize; ++i) delivered += matcher.push("a").size();
  EXPECT_EQ(delivered, kSize);
  EXPECT_EQ(matcher.push("b"), "");
  EXPECT_TRUE(matcher.stopped());
}

TEST(StopMatcher, RefusesAnEmptyStopString) {
  EXPECT_THROW(StopMatcher(Strings{"a", ""}), InputError);
}

}  // namespace
}  // namespace assay
