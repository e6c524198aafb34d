#include "evidence/schema.h"

#include <rapidcheck.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <nlohmann/json.hpp>

#include "evidence/flaws.h"
#include "support/refusal.h"

namespace assay::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

Json json(std::string_view text) { return parse_json(text, "test"); }

Flaws check(std::string_view schema, std::string_view document) {
  return Schema(json(schema)).check(json(document));
}

TEST(Schema, EachKeywordTakesWhatItShouldAndNoMore) {
  const struct {
    const char* schema;
    const char* valid;
    const char* invalid;
  } cases[] = {
      {R"({"type": "integer"})", "[1, 1.0, -0.0, 1e300]", R"([1.5, true, "1", null])"},
      {R"({"type": "number"})", "[1, 1.5]", "[true, [1]]"},
      {R"({"type": ["boolean", "null"]})", "[false, null]", R"([0, "", {}])"},
      {R"({"const": null})", "[null]", R"([0, false, "null"])"},
      {R"({"const": {"a": [1], "b": 0}})", R"([{"b": -0.0, "a": [1.0]}])",
       R"([{"a": [true], "b": 0}, {"a": {"0": 1}, "b": 0}, {"a": [1]}])"},
      {R"({"enum": [-1, "a", [1, 2]]})", R"([-1.0, "a", [1, 2]])",
       R"([18446744073709551615, "A", [2, 1]])"},
      {R"({"enum": [1, 2], "const": 2})", "[2]", "[1]"},
      {R"({"minimum": 0, "maximum": 1})", R"([0, -0.0, 1, "2", true])",
       "[-5e-324, 1.0000000000000002, 18446744073709551615]"},
      {R"({"exclusiveMinimum": 0})", "[5e-324, 18446744073709551615]", "[0, -0.0]"},
      {R"({"maximum": 9007199254740992.0})", "[9007199254740992]", "[9007199254740993]"},
      {R"({"minLength": 2})", R"(["é漢", "\u0000\u0000", 1])", R"(["😀", ""])"},
      {R"({"minItems": 1, "maxItems": 2})", R"([[0], [0, 0], {}, ""])", "[[], [0, 0, 0]]"},
      {R"({"uniqueItems": true})",
       R"([[1, true, "1", [1]], [[], {}], [9007199254740993, 9007199254740992.0]])",
       R"([[1, 2, 1.0], [{"a": 1, "b": 2}, {"b": 2, "a": 1}]])"},
      {R"({"uniqueItems": false})", "[[1, 1]]", "[]"},
      {R"({"items": false})", "[[], 1]", "[[1]]"},
      {R"({"required": ["a"]})", R"([{"a": null}, []])", "[{}]"},
      {R"({"properties": {"a": true}, "additionalProperties": {"type": "null"}})",
       R"([{"a": 1, "b": null}])", R"([{"b": 1}])"},
      {R"({"oneOf": [{"type": "integer"}, {"minimum": 2}]})", "[1, 2.5]", "[3, 1.5]"},
      {R"({"$defs": {"a/b": {"type": "integer"}}, "$ref": "#/$defs/a~1b", "minimum": 1})", "[1]",
       "[0, 1.5, -1.5]"},
  };
  for (const auto& [schema, valid, invalid] : cases) {
    const Schema compiled(json(schema));
    for (const Json& value : json(valid)) EXPECT_THAT(compiled.check(value), IsEmpty()) << schema;
    for (const Json& value : json(invalid)) {
      EXPECT_EQ(compiled.check(value).size(), 1) << schema << value;
    }
  }
}

TEST(Schema, PatternsMeanWhatTheyDoInEcma262) {
  const struct {
    const char* pattern;
    const char* matched;
    const char* unmatched;
  } cases[] = {
      {"b", "abc", "ac"},
      {"^a$", "a", "a\n"},
      {"^a", "a\nb", "b\na"},
      {"^.$", "😀", "\r"},
      {R"(^\d\w$)", "1_", "١é"},
      {R"(^[\w.-]+$)", "a.b-c", "é"},
      {R"(\S)", " \u0085", " \t\u00A0\u2028\uFEFF"},
      {R"(^[$^[.]\$\u00e9$)", "[$é", "a$é"},
      {"^(?!/)(?:a|/)+?(?<!/)$", "a/a", "/a"},
      {"^[0-9a-f]{2}$", "0f", "0F"},
      {"", "", nullptr},
      {"^.*$", "a", "\xFF"},
  };
  for (const auto& [pattern, matched, unmatched] : cases) {
    const Schema schema(Json{{"pattern", pattern}});
    EXPECT_THAT(schema.check(matched), IsEmpty()) << pattern;
    if (unmatched == nullptr) continue;
    EXPECT_EQ(schema.check(unmatched).size(), 1) << pattern;
  }
}

TEST(Schema, APatternThatGivesUpIsAFlaw) {
  const Flaws flaws = Schema(json(R"({"pattern": "^(a+)+$"})")).check(std::string(60, 'a') + "b");
  ASSERT_EQ(flaws.size(), 1);
  EXPECT_THAT(flaws[0].message, HasSubstr("cannot be matched"));
}

TEST(Schema, ReportsEveryFlawWithItsPointerAndWhatWasExpected) {
  constexpr std::string_view kSchema = R"({
    "required": ["profile", "rate"],
    "additionalProperties": false,
    "properties": {
      "profile": {"enum": ["BF16", "W8A8", "W4A8"]},
      "rate": {"$ref": "#/$defs/rate"},
      "a/b~": {"type": "array", "maxItems": 2, "uniqueItems": true,
               "items": {"type": "string", "minLength": 1, "pattern": "^x"}}},
    "$defs": {"rate": {"type": ["number", "null"], "exclusiveMinimum": 0, "maximum": 1}}})";
  EXPECT_THAT(
      check(kSchema, R"({"profile": "w8\n", "rte": 1, "a/b~": ["x", "", "x"], "": 0})"),
      ElementsAre(
          Flaw{"/profile", R"(expected 'BF16', 'W8A8' or 'W4A8', got 'w8\n')"},
          Flaw{"/rte", "unknown key 'rte'; did you mean 'rate'?"},
          Flaw{"/a~1b~0", "expected an array of at most 2 items, got an array of 3 items"},
          Flaw{"/a~1b~0/1",
               "expected a string of at least 1 character and the pattern '^x', got ''"},
          Flaw{"/a~1b~0/2", "expected distinct items, got 'x' again, as in item 0"},
          Flaw{"/", "unknown key ''; remove it"},
          Flaw{"/rate", "is missing; expected a number of more than 0 and at most 1 or null"}));
}

TEST(Schema, OneOfNamesTheAlternativesOrBlamesTheNearest) {
  constexpr std::string_view kSchema = R"({"oneOf": [
    {"type": "integer", "minimum": 0},
    {"type": "object", "required": ["kind", "url"], "properties": {"kind": {"const": "web"}}},
    {"type": "object", "required": ["kind"],
     "properties": {"kind": {"const": "file"}, "size": {"type": "integer"}}}]})";
  EXPECT_THAT(check(kSchema, "-1"),
              ElementsAre(Flaw{"", "expected an integer of at least 0 or an object, got -1"}));
  EXPECT_THAT(check(kSchema, R"({"kind": "file", "size": "big"})"),
              ElementsAre(Flaw{"/size", "expected an integer, got 'big'"}));
  EXPECT_THAT(check(R"({"oneOf": [true, {}]})", "1").at(0).message, HasSubstr("exactly one"));
}

TEST(Schema, NumbersThatJsonLacksAreOfNoType) {
  const Schema schema(json(R"({"type": ["number", "null"]})"));
  EXPECT_THAT(schema.check(std::nan("")).at(0).message, HasSubstr("got nan"));
  EXPECT_THAT(schema.check(HUGE_VAL).at(0).message, HasSubstr("got inf"));
}

TEST(Schema, RefusesWhatItDoesNotImplement) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"anyOf": []})", "anyOf: this keyword is not supported"},
      {R"({"$defs": {"unused": {"format": "uri"}}})", "$defs.unused.format: this keyword"},
      {R"({"items": {"$id": "other"}})", "items.$id: this keyword"},
      {R"({"$schema": "http://json-schema.org/draft-07/schema#"})", "2020-12"},
      {R"({"type": "float"})", "integer, number"},
      {R"({"type": []})", "not empty"},
      {R"({"oneOf": []})", "not empty"},
      {R"({"items": [{}]})", "items: expected a schema"},
      {R"({"exclusiveMinimum": true})", "expected a number"},
      {R"({"minItems": -1})", "expected an integer"},
      {R"({"$ref": "other.json"})", "start with #/"},
      {R"({"$ref": "#/$defs/absent"})", "nothing at '#/$defs/absent'"},
      {R"({"$defs": {"a": {"items": {"$ref": "#/$defs/a"}}}})", "refers to itself"},
      {R"({"pattern": "("})", "not a valid regular expression"},
      {R"({"pattern": "(?i)a"})", "'(?i' is not supported"},
      {R"({"pattern": "\\bword"})", "is not supported"},
      {R"({"pattern": "[\\S]"})", "is not supported"},
      {R"({"pattern": "a++"})", "is not supported"},
  };
  for (const auto& [schema, cause] : cases) {
    EXPECT_THAT([&] { return Schema(json(schema)); }, refused_with("schema", cause));
  }
}

TEST(Schema, AMessageDoesNotGrowWithTheValue) {
  const std::string big(100'000, '\x1B');
  const Schema schema(
      json(R"({"properties": {"a": {"const": 1}}, "additionalProperties": false})"));
  const Flaws flaws = schema.check({{"a", big}, {big, 1}});
  ASSERT_EQ(flaws.size(), 2);
  for (const Flaw& flaw : flaws) EXPECT_TRUE(is_short_and_printable(flaw.message)) << flaw.message;
}

TEST(Schema, TimeGrowsAboutLinearly) {
  const Schema schema(json(R"({"uniqueItems": true, "items": {"additionalProperties": false}})"));
  const auto cost = [&](int size) {
    std::string members;
    std::string numbers;
    for (int i = 0; i < size; ++i) members += fmt::format("\"{}\":0,", i);
    for (int i = 0; i < size; ++i) numbers += fmt::format(",{}", i);
    const Json document = json(fmt::format("[{{{}\"\":0}}{}]", members, numbers));
    const std::clock_t start = std::clock();
    EXPECT_EQ(schema.check(document).size(), size + 1);
    return std::clock() - start;
  };
  EXPECT_LT(cost(50'000), 40 * cost(5'000) + CLOCKS_PER_SEC / 10);
}

TEST(Schema, EqualityAgreesWithTheLibrarysOnSmallValues) {
  EXPECT_TRUE(rc::check([] {
    const Schema unique(json(R"({"uniqueItems": true})"));
    std::vector<nlohmann::json> seen;  // Its objects are sorted, so key order does not count.
    Json items = Json::array();
    std::vector<std::string> repeats;
    for (int i = 0; i < 40; ++i) {
      items.push_back(any_value(2, {0, 0.0, 1, 1.0, true, nullptr, "1", "", "\",", "null"}));
      const auto plain = nlohmann::json::parse(items.back().dump());
      if (std::ranges::count(seen, plain) > 0) repeats.push_back(fmt::format("/{}", i));
      seen.push_back(plain);
    }
    RC_ASSERT(pointers_of(unique.check(items)) == repeats);
  }));
}

}  // namespace
}  // namespace assay::testing
