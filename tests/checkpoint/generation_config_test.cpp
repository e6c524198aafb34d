#include "checkpoint/generation_config.h"

#include "support/refusal.h"
#include "support/temp_dir.h"

namespace assay::testing {
namespace {

using ::testing::ElementsAre;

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
