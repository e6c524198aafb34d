#include "base/json.h"

#include <rapidcheck.h>

#include <ctime>
#include <nlohmann/json.hpp>

#include "support/refusal.h"
#include "support/temp_dir.h"

namespace assay::testing {
namespace {

using namespace std::string_literals;

std::string any_of(const std::vector<std::string>& choices) { return *rc::gen::elementOf(choices); }

/// Keys differ in two places, so that changing one byte cannot make two of them equal.
std::string any_json(int depth) {
  const std::string space = any_of({"", " ", "\r\n", "\t"});
  const std::string brackets = depth == 0 ? "" : any_of({"", "[]", "{}"});
  if (brackets.empty()) {
    return space + any_of({"null", "true", "false", "0", "-0", "-12", "1.5", "2E-3", "1e308",
                           "18446744073709551615", "18446744073709551616", "-9223372036854775808",
                           R"("")", R"("a\n\u0000")", R"("\ud83d\ude00")", "\"é漢\""});
  }
  std::string members;
  for (int left = *rc::gen::inRange(0, 5); left > 0; --left) {
    if (brackets == "{}") members += fmt::format("\"{0}{0}\"{1}:", left, space);
    members += any_json(depth - 1) + (left > 1 ? "," : space);
  }
  return brackets[0] + members + brackets[1];
}

std::string outcome_of(const std::string& text) {
  try {
    return parse_json(text, "text").dump();
  } catch (const InputError&) {
    return Json(Json::value_t::discarded).dump();
  }
}

TEST(Json, AgreesWithTheLibrarysParser) {
  EXPECT_TRUE(rc::check([] {
    const std::string whole = any_json(4);
    RC_ASSERT(parse_json(whole, "text").dump() == Json::parse(whole).dump());
    for (int trial = 0; trial < 20; ++trial) {
      std::string text = whole;
      text.replace(*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, text.size())), 1,
                   any_of({"", ",", ":", "[", "]", "{", "}", "\"", "\\", "9", "\xFF"}));
      RC_ASSERT(outcome_of(text) == Json::parse(text, nullptr, /*allow_exceptions=*/false).dump());
    }
  }));
}

TEST(Json, RefusesWithTheSourceAndTheCause) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "empty input"},
      {"{\n\"a\": 1,}", "line 2"},
      {"\"\xC3\"", "UTF-8"},
      {"1e999", "overflow"},
      {"{} {}", "expected end of input"},
      {"{}\0 more"s, "byte 3 is zero"},
      {R"([{"a": 1, "b": 2, "a": 3}])", "'a' appears twice"},
      {std::string(kMaxJsonDepth + 1, '['), "nested more than 64"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT([&] { parse_json(text, "body"); }, refused_with("body: ", cause));
  }
  const std::string deepest = std::string(kMaxJsonDepth, '[') + std::string(kMaxJsonDepth, ']');
  EXPECT_EQ(outcome_of(deepest), deepest);
}

TEST(Json, ARefusalDoesNotGrowWithTheInput) {
  const std::string big(100'000, '9');
  for (const std::string& text : {big, '"' + big, fmt::format(R"({{"{0}":1,"{0}":2}})", big)}) {
    EXPECT_THAT([&] { parse_json(text, "body"); },
                ::testing::ThrowsMessage<InputError>(::testing::Truly(
                    [](std::string_view message) { return message.size() < 300; })));
  }
}

TEST(Json, AWideObjectCostsAboutAsMuchAsAnArray) {
  const auto cost = [](char open, char separator, char close) {
    std::string text(1, open);
    for (int i = 0; i < 50'000; ++i) text += fmt::format("\"{}\"{}0,", i, separator);
    text.back() = close;
    const std::clock_t start = std::clock();
    EXPECT_GE(parse_json(text, "text").size(), 50'000);
    return std::clock() - start;
  };
  EXPECT_LT(cost('{', ':', '}'), 30 * cost('[', ',', ']') + CLOCKS_PER_SEC / 10);
}

TEST(Json, ReadsAFileSavedOnWindows) {
  EXPECT_EQ(read_json(TempDir().write("a.json", "\xEF\xBB\xBF{\r\n\"a\": 1}\r\n")).dump(),
            R"({"a":1})");
}

}  // namespace
}  // namespace assay::testing
