#include "checkpoint/config.h"

#include "checkpoint/generation_config.h"
#include "support/refusal.h"
#include "support/temp_dir.h"

namespace assay::testing {
namespace {

using ::testing::ElementsAre;

Config config_of(std::string_view text) {
  return Config::read(TempDir().write("config.json", text));
}

TEST(Config, ReadsEachType) {
  const Config config = config_of(R"({"tied": true, "size": 4096.0, "theta": 10000, "act": "silu",
                                      "ids": [1, 2], "name": "one", "window": null})");
  EXPECT_TRUE(config.get<bool>("tied"));
  EXPECT_EQ(config.get<int>("size"), 4096);
  EXPECT_EQ(config.get<double>("theta"), 10000.0);
  EXPECT_EQ(config.get<std::string>("act"), "silu");
  EXPECT_THAT(config.get<std::vector<int>>("ids"), ElementsAre(1, 2));
  EXPECT_THAT(config.get<std::vector<std::string>>("name"), ElementsAre("one"));
  EXPECT_FALSE(config.has("window"));
  EXPECT_EQ(config.find<int>("window"), std::nullopt);
}

TEST(Config, ANestedObjectOutlivesItsParentAndKnowsItsPath) {
  const auto rope = config_of(R"({"rope": {"factor": 8, "ids": [1, "2"]}})").get<Config>("rope");
  EXPECT_EQ(rope.get<double>("factor"), 8.0);
  EXPECT_THAT([&] { rope.get<int>("low"); }, refused_with("config.json: rope.low: is missing"));
  EXPECT_THAT([&] { rope.get<std::vector<int>>("ids"); },
              refused_with(R"(rope.ids[1]: expected a 32-bit integer, found "2")"));
}

TEST(Config, RefusesTheWrongType) {
  for (const std::string value : {"1.5", "true", "\"8\"", "4294967297", "1e+30", "[1]"}) {
    EXPECT_THAT([&] { config_of("{\"n\": " + value + "}").get<int>("n"); },
                refused_with("n: expected a 32-bit integer, found " + value));
  }
  const Config config = config_of(R"({"n": 1, "s": "1"})");
  EXPECT_THAT([&] { config.get<bool>("n"); }, refused_with("true or false"));
  EXPECT_THAT([&] { config.get<std::string>("n"); }, refused_with("a string"));
  EXPECT_THAT([&] { config.get<Config>("n"); }, refused_with("an object"));
  EXPECT_THAT([&] { config.get<double>("s"); }, refused_with("a number"));
  EXPECT_THAT([] { config_of("[]"); }, refused_with("expected a JSON object"));
  EXPECT_THAT([] { config_of("{\n\"limit\": Infinity}"); }, refused_with("line 2, column 10"));
}

TEST(GenerationConfig, JoinsTheEndTokensOfBothFiles) {
  const TempDir folder;
  folder.write("config.json", R"({"eos_token_id": 7})");
  EXPECT_THAT(read_generation_config(folder.path()).eos_tokens, ElementsAre(7));
  EXPECT_EQ(read_generation_config(folder.path()).temperature, std::nullopt);

  folder.write("generation_config.json", R"({"eos_token_id": [9, 7], "do_sample": true,
      "temperature": 0.5, "top_k": -1, "top_p": 1, "min_p": 0.25, "repetition_penalty": 1.5,
      "num_beams": 1, "suppress_tokens": [], "bad_words_ids": null})");
  const GenerationConfig config = read_generation_config(folder.path());
  EXPECT_THAT(config.eos_tokens, ElementsAre(7, 9));
  EXPECT_EQ(config.do_sample, true);
  EXPECT_EQ(config.temperature, 0.5F);
  EXPECT_EQ(config.top_k, 0);
  EXPECT_EQ(config.top_p, 1.0F);
  EXPECT_EQ(config.min_p, 0.25F);
  EXPECT_EQ(config.repetition_penalty, 1.5F);
}

TEST(GenerationConfig, RefusesValuesOutOfRangeOrUnsupported) {
  const TempDir folder;
  folder.write("config.json", "{}");
  const std::pair<const char*, double> cases[] = {
      {"eos_token_id", -1}, {"temperature", -0.5},  {"top_k", -2},
      {"top_p", 1.5},       {"min_p", 2},           {"repetition_penalty", 0},
      {"num_beams", 4},     {"suppress_tokens", 7}, {"forced_eos_token_id", 2}};
  for (const auto& [key, value] : cases) {
    folder.write("generation_config.json", fmt::format(R"({{"{}": {}}})", key, value));
    EXPECT_THAT([&] { read_generation_config(folder.path()); },
                refused_with("generation_config.json", key));
  }
}

}  // namespace
}  // namespace assay::testing
