#include "base/field.h"

#include <nlohmann/json.hpp>
#include <random>

#include "support/refusal.h"
#include "support/temp_dir.h"

namespace assay::testing {
namespace {

Field document(std::string_view text) { return Field::parse(text, "a.json"); }

std::string path_of(const Field& field) {
  try {
    field.reject("wrong");
  } catch (const FieldError& error) {
    return std::string(error.path());
  }
}

TEST(Field, ReadsEachType) {
  const Field root = document(R"({"tied": true, "size": 4096.0, "theta": 10000, "act": "silu",
                                  "ids": [1, 2], "window": null})");
  EXPECT_TRUE(root["tied"].flag());
  EXPECT_EQ(root["size"].integer(1), 4096);
  EXPECT_EQ(root["theta"].number(), 10000.0);
  EXPECT_EQ(root["act"].text(), "silu");
  EXPECT_EQ(root["ids"].items()[1].integer(0), 2);
  EXPECT_EQ(root["ids"].one_or_many().size(), 2);
  EXPECT_EQ(root["act"].one_or_many().at(0).text(), "silu");
}

TEST(Field, NullAndMissingReadAlike) {
  for (const char* key : {"window", "absent"}) {
    const Field field = document(R"({"window": null})")[key];
    EXPECT_TRUE(field["deeper"].is_null());
    EXPECT_TRUE(field.items().empty() && field.members().empty() && field.one_or_many().empty());
    EXPECT_EQ(field.number_or(2), 2);
    EXPECT_THAT([&] { field["low"].integer(0); },
                refused_with(fmt::format("a.json: {}.low: is missing", key)));
  }
}

TEST(Field, RefusesTheWrongType) {
  for (const std::string value : {"1.5", "true", "\"8\"", "4294967297", "1e+30", "-1"}) {
    EXPECT_THAT([&] { document("{\"n\": " + value + "}")["n"].integer(0); },
                refused_with("n: expected an integer from 0 to 2147483647, got " + value));
  }
  const Field root = document(R"({"n": 1, "s": "1", "a": [1, 2]})");
  EXPECT_THAT([&] { root["n"].flag(); }, refused_with("true or false"));
  EXPECT_THAT([&] { root["n"].text_or(""); }, refused_with("a string"));
  EXPECT_THAT([&] { root["n"]["key"]; }, refused_with("an object"));
  EXPECT_THAT([&] { root["n"].items(); }, refused_with("an array"));
  EXPECT_THAT([&] { root["s"].number(); }, refused_with("a number"));
  EXPECT_THAT([&] { root["a"].integer(0); }, refused_with("got an array"));
  EXPECT_THAT([] { document(R"({"a": [null]})")["a"].items()[0].text(); },
              refused_with("a[0]: expected a string, got null"));
  EXPECT_THAT([&] { root["a"].items(1); }, refused_with("a: has 2 elements; the limit is 1"));
  EXPECT_THAT([] { document("[]"); }, refused_with("a.json: expected an object"));
  EXPECT_THAT([] { document("{\n\"limit\": Infinity}"); }, refused_with("line 2, column 10"));
}

TEST(Field, AMissingFileIsNullOnlyWhereAllowed) {
  const TempDir folder;
  EXPECT_TRUE(Field::read_if_present(folder.path() / "a.json")["key"].is_null());
  EXPECT_THAT([&] { Field::read(folder.path() / "a.json"); }, refused_with("a.json"));
  EXPECT_THAT([&] { Field::read_if_present(folder.write("a.json", "null")); },
              refused_with("expected an object"));
}

/// Its leaves are all equal, so only their places tell them apart.
Json random_tree(std::mt19937& random, int depth) {
  if (depth == 0 || random() % 5 == 0) return 0;
  Json tree = random() % 2 == 0 ? Json::array() : Json::object();
  for (auto count = random() % 4; count > 0; --count) {
    (tree.is_array() ? tree.emplace_back() : tree[fmt::format("k{}", count)]) =
        random_tree(random, depth - 1);
  }
  return tree;
}

void expect_paths(const Field& field, const std::string& path) {
  EXPECT_EQ(path_of(field), path);
  if (field.is_array()) {
    for (int i = 0; const Field& item : field.items()) {
      expect_paths(item, fmt::format("{}[{}]", path, i++));
    }
  } else if (field.is_object()) {
    for (const auto& [key, member] : field.members()) {
      expect_paths(member, fmt::format("{}.{}", path, key));
    }
    EXPECT_EQ(path_of(field["no"]["such"]), path + ".no.such");
  }
}

TEST(Field, EveryValueKnowsItsPathAfterItsRootIsGone) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    const Field tree = Field(Json{{"tree", random_tree(random, 5)}}, "a.json")["tree"];
    expect_paths(tree, "tree");
  }
}

}  // namespace
}  // namespace assay::testing
