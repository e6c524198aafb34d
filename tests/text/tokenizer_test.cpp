#include "text/tokenizer.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <future>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "support/refusal.h"
#include "support/temp_dir.h"
#include "support/tiny_tokenizer.h"
#include "text/detokenizer.h"

namespace assay {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using testing::refused_with;

constexpr Token kBos = 256;
constexpr Token kEos = 257;
constexpr Token kFirstWord = 259;

constexpr const char* kQwenStages = R"json({
  "normalizer": {"type": "NFC"},
  "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "Split", "behavior": "Isolated", "pattern": {"Regex":
     "[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"}},
    {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]}})json";

constexpr const char* kLlamaFile = R"({"model": {
  "vocab": {"<s>": 0, "</s>": 1, "<0x0A>": 2, "<0xE2>": 3, "<0x82>": 4, "<0xAC>": 5,
            "▁": 6, "a": 7, "▁a": 8},
  "merges": ["▁ a"]}})";

std::string repeat(std::string_view unit, std::size_t count) {
  std::string text;
  while (count-- > 0) text += unit;
  return text;
}

class TokenizerTest : public ::testing::Test {
 protected:
  /// The tiny tokenizer, with a JSON merge patch applied to its tokenizer.json.
  Tokenizer load(std::string_view patch = "{}", const std::vector<std::string>& words = {}) {
    testing::write_tiny_tokenizer(folder.path(), words);
    Json file = read_json(folder.path() / "tokenizer.json");
    file.merge_patch(parse_json(patch, "patch"));
    folder.write("tokenizer.json", file.dump());
    return Tokenizer::load(folder.path());
  }

  Tokenizer load_with_config(std::string_view config) {
    testing::write_tiny_tokenizer(folder.path());
    folder.write("tokenizer_config.json", config);
    return Tokenizer::load(folder.path());
  }

  Tokenizer load_llama() {
    folder.write("tokenizer.json", kLlamaFile);
    folder.write("tokenizer_config.json", R"({"tokenizer_class": "LlamaTokenizer"})");
    return Tokenizer::load(folder.path());
  }

  Tokenizer load_splitting_by(const std::string& pattern) {
    Json stages = parse_json(kQwenStages, "stages");
    stages["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = pattern;
    return load(stages.dump());
  }

  testing::TempDir folder;
};

std::vector<Token> encode(const Tokenizer& tokenizer, std::string_view text) {
  return tokenizer.encode(text, AddSpecialTokens::kNo);
}

TEST_F(TokenizerTest, DescribesItsVocabulary) {
  const Tokenizer tokenizer = load("{}", {"?\n"});
  EXPECT_EQ(tokenizer.size(), 260);
  EXPECT_EQ(tokenizer.eos(), kEos);
  for (Token byte = 0; byte < 256; ++byte) {
    EXPECT_EQ(tokenizer.bytes_of(byte), std::string(1, static_cast<char>(byte)));
  }
  EXPECT_EQ(tokenizer.bytes_of(kFirstWord), "?\n");
  EXPECT_TRUE(tokenizer.is_special(kBos));
  EXPECT_FALSE(tokenizer.is_special(kFirstWord));
  for (const Token outside : {-1, 260}) {
    EXPECT_THAT(tokenizer.bytes_of(outside), IsEmpty());
    EXPECT_FALSE(tokenizer.is_special(outside));
  }
}

TEST_F(TokenizerTest, APromptHasOneBosWhetherOrNotATemplateWroteIt) {
  const Tokenizer tokenizer = load();
  EXPECT_THAT(tokenizer.encode("a", AddSpecialTokens::kYes), ElementsAre(kBos, 'a'));
  EXPECT_THAT(tokenizer.encode("<|bos|>a", AddSpecialTokens::kNo), ElementsAre(kBos, 'a'));
  EXPECT_THAT(load(R"({"post_processor": null})").encode("a", AddSpecialTokens::kYes),
              ElementsAre('a'));
}

TEST_F(TokenizerTest, MergesByRankThenFromTheLeft) {
  const Tokenizer tokenizer =
      load(R"({"model": {"merges": ["b c", ["a", "b"], "a a"]}})", {"bc", "ab", "aa"});
  EXPECT_THAT(encode(tokenizer, "abc"), ElementsAre('a', kFirstWord));
  EXPECT_THAT(encode(tokenizer, "aaa"), ElementsAre(kFirstWord + 2, 'a'));
}

TEST_F(TokenizerTest, IgnoreMergesLooksUpWholeWords) {
  const Tokenizer tokenizer = load(R"({"model": {"ignore_merges": true}})", {" ab"});
  EXPECT_THAT(encode(tokenizer, " ab abc"), ElementsAre(kFirstWord, ' ', 'a', 'b', 'c'));
}

TEST_F(TokenizerTest, AddedTokensFollowTheirFlags) {
  const Tokenizer tokenizer = load(R"({"added_tokens": [
      {"id": 259, "content": "<l>", "lstrip": true}, {"id": 260, "content": "<r>", "rstrip": true},
      {"id": 261, "content": "<l>>"}, {"id": 262, "content": "hi", "single_word": true}]})");
  EXPECT_THAT(encode(tokenizer, "a \u3000<l> <r> \nb"), ElementsAre('a', 259, ' ', 260, 'b'));
  EXPECT_THAT(encode(tokenizer, " <l>>"), ElementsAre(' ', 261));
  EXPECT_THAT(encode(tokenizer, "hi,hi_"), ElementsAre(262, ',', 'h', 'i', '_'));
}

TEST_F(TokenizerTest, ByteFallbackSpellsCharactersThatHaveNoToken) {
  const Tokenizer tokenizer = load_llama();
  EXPECT_THAT(encode(tokenizer, "a €\n</s>a"), ElementsAre(8, 6, 3, 4, 5, 2, 1, 7));
  EXPECT_EQ(tokenizer.eos(), 1);
}

TEST_F(TokenizerTest, OnlyTheStartOfATextLosesItsSpace) {
  const Tokenizer tokenizer = load_llama();
  EXPECT_EQ(decode(tokenizer, std::vector{0, 8, 8}, SpecialTokens::kSkip), "a a");
  EXPECT_EQ(Detokenizer(tokenizer, SpecialTokens::kSkip, true).push(8), " a");
}

TEST_F(TokenizerTest, ByteFallbackDeliversANewlineAtOnceAndReplacesEachBadByte) {
  Detokenizer detokenizer(load_llama(), SpecialTokens::kSkip, true);
  EXPECT_EQ(detokenizer.push(2), "\n");
  EXPECT_EQ(detokenizer.push(3), "");
  EXPECT_EQ(detokenizer.push(4), "");
  EXPECT_EQ(detokenizer.finish(), "\uFFFD\uFFFD");
}

TEST_F(TokenizerTest, AByteLevelFileThatNamesTheLlamaClassKeepsItsSpaces) {
  const Tokenizer tokenizer = load_with_config(R"({"tokenizer_class": "LlamaTokenizerFast"})");
  EXPECT_THAT(encode(tokenizer, "a b"), ElementsAre('a', ' ', 'b'));
}

TEST_F(TokenizerTest, AClassAddsNoTokenThatTheFilesLack) {
  folder.write("config.json", R"({"model_type": "qwen2"})");
  EXPECT_EQ(load().size(), 259);
}

TEST_F(TokenizerTest, ReadsFilesWithAByteOrderMark) {
  folder.write("tokenizer.json", std::string("\uFEFF") + kLlamaFile + "\r\n\r\n");
  folder.write("tokenizer_config.json", "\uFEFF{\"tokenizer_class\": \"LlamaTokenizer\"}\r\n");
  EXPECT_THAT(encode(Tokenizer::load(folder.path()), "a"), ElementsAre(8));
}

// Long enough to overflow a regular expression's stack, and to make a quadratic step stand out.
TEST_F(TokenizerTest, EncodesLongRuns) {
  constexpr std::size_t kCount = 1 << 17;
  Json stages = parse_json(kQwenStages, "stages");
  stages["model"]["merges"] = {"a a", "Ġ Ġ", "Ċ Ċ"};
  const Tokenizer tokenizer = load(stages.dump(), {"aa", "  ", "\n\n"});
  for (Token pair = kFirstWord; pair < tokenizer.size(); ++pair) {
    EXPECT_TRUE(encode(tokenizer, repeat(tokenizer.bytes_of(pair), kCount)) ==
                std::vector<Token>(kCount, pair));
  }

  const std::vector<Token> marks = encode(tokenizer, "1" + repeat("\u0301\u0323", kCount / 4));
  EXPECT_TRUE(decode(tokenizer, marks, SpecialTokens::kKeep) ==
              "1" + repeat("\u0323", kCount / 4) + repeat("\u0301", kCount / 4));
}

TEST_F(TokenizerTest, ThreadsShareATokenizer) {
  const Tokenizer tokenizer = load(kQwenStages);
  std::vector<std::future<bool>> results;
  for (const char* phrase : {"one, two", "3 + 4\n", "  five", "six's"}) {
    results.push_back(std::async(std::launch::async, [&tokenizer, text = repeat(phrase, 10'000)] {
      return std::ranges::equal(encode(tokenizer, text), text);
    }));
  }
  for (auto& result : results) EXPECT_TRUE(result.get());
}

TEST_F(TokenizerTest, RefusesInvalidUtf8) {
  const Tokenizer tokenizer = load();
  for (const char* text : {"ab\xFF", "ab\xE2\x82", "ab\xC0\x80", "ab\xED\xA0\x80"}) {
    EXPECT_THAT([&] { encode(tokenizer, text); }, refused_with("UTF-8", "byte 2"));
  }
}

TEST_F(TokenizerTest, RefusesATextPastTheLimit) {
  EXPECT_THAT([&] { encode(load(), std::string((64 << 20) + 1, 'a')); }, refused_with("64 MiB"));
}

TEST_F(TokenizerTest, RefusesMissingAndTruncatedFiles) {
  const auto load_folder = [&] { Tokenizer::load(folder.path()); };
  EXPECT_THAT(load_folder, refused_with("tokenizer.json", "cannot read"));
  folder.write("tokenizer.json", "");
  EXPECT_THAT(load_folder, refused_with("tokenizer.json", "not valid JSON"));
  folder.write("tokenizer.json", std::string_view(kLlamaFile).substr(0, 40));
  EXPECT_THAT(load_folder, refused_with("tokenizer.json", "line 2"));
}

TEST_F(TokenizerTest, RefusesAFileByNamingTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"model": {"type": "Unigram"}})", R"(model.type: "Unigram" is not supported)"},
      {R"({"model": {"dropout": 0.1}})", "model.dropout: 0.1"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "model.end_of_word_suffix"},
      {R"({"model": {"unk_token": "<unk>"}})", "model.unk_token: is not in the vocabulary"},
      {R"({"model": {"ignore_merges": "yes"}})", "expected true or false"},
      {R"({"model": {"vocab": {"zz": 3}}})", "share the id 3"},
      {R"({"model": {"vocab": {"zz": 4000000000}}})", "the id of 'zz'"},
      {R"({"model": {"merges": ["a b"]}})", "merge 0 needs 'ab'"},
      {R"({"model": {"merges": [["a"]]}})", "merge 0 is not a pair"},
      {R"({"model": null})", "model.vocab"},
      {R"({"normalizer": {"type": "NFKC"}})", R"(normalizer.type: "NFKC")"},
      {R"({"normalizer": {"type": "Replace", "pattern": {"Regex": " +"}}})", "normalizer.pattern"},
      {R"({"pre_tokenizer": {"type": "Whitespace"}})", R"("Whitespace")"},
      {R"({"pre_tokenizer": {"type": "Split", "behavior": "Removed"}})", R"("Removed")"},
      {R"({"post_processor": {"type": "BertProcessing"}})", R"("BertProcessing")"},
      {R"({"post_processor": {"special_tokens": {"<|bos|>": {"ids": [999]}}}})", "past the end"},
      {R"({"decoder": {"type": "WordPiece"}})", R"(decoder.type: "WordPiece")"},
      {R"({"added_tokens": [{"id": 300, "content": "<x>"}]})", "'<x>' is listed with the id 300"},
  };
  for (const auto& [patch, message] : cases) {
    EXPECT_THAT([&] { load(patch); }, refused_with("tokenizer.json", message));
  }
}

TEST_F(TokenizerTest, RefusesAConfigurationByNamingTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"tokenizer_class": "GemmaTokenizer"})", R"("GemmaTokenizer" is not supported)"},
      {R"({"split_special_tokens": true})", "split_special_tokens"},
      {R"({"added_tokens_decoder": {"x": {"content": "<x>"}}})", "must be a token id"},
      {R"({"eos_token": 2})", "eos_token: expected a string"},
      {"[]", "expected an object"},
  };
  for (const auto& [config, message] : cases) {
    EXPECT_THAT([&] { load_with_config(config); }, refused_with("tokenizer_config.json", message));
  }
}

TEST_F(TokenizerTest, IgnoresMistralsFixWhereTransformersDoes) {
  EXPECT_EQ(load_with_config(R"({"fix_mistral_regex": true})").size(),
            load_with_config("{}").size());
}

TEST_F(TokenizerTest, RefusesPatternsThatItMightMisread) {
  for (const char* pattern : {R"(\w+)", R"(\h)", R"(\p{Han})", "[a-z&&b]", "[[:alpha:]]", "(?m:.)",
                              "a{1,2}+", "a*", "(a", "a\\", "\\p{"}) {
    EXPECT_THAT([&] { load_splitting_by(pattern); }, refused_with("pattern.Regex")) << pattern;
  }
}

TEST_F(TokenizerTest, GivesUpOnAPatternThatBacktracksWithoutEnd) {
  const Tokenizer tokenizer = load_splitting_by(R"((?:a|aa)+\d)");
  EXPECT_THAT([&] { encode(tokenizer, repeat("a", 100)); }, refused_with("cannot split"));
}

}  // namespace
}  // namespace assay
