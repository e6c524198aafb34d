#include "plan/yaml.h"

#include <gmock/gmock.h>

#include <random>

#include "support/refusal.h"
#include "support/temp_dir.h"

namespace assay::testing {
namespace {

using yaml::Kind;
using yaml::Value;
using namespace std::string_literals;

Value parse(const std::string& text) {
  Faults faults;
  const Value root = yaml::parse(text, "f", faults);
  faults.refuse_if_any();
  return root;
}

auto parsing(const std::string& text) {
  return [text] { parse(text); };
}

/// In flow style, with every text in quotes.
std::string show(const Value& value) {
  std::vector<std::string> parts;
  switch (value.kind()) {
    case Kind::kList:
      for (const Value& item : value.items()) parts.push_back(show(item));
      return fmt::format("[{}]", fmt::join(parts, ", "));
    case Kind::kMapping:
      for (const auto& [key, member] : value.members()) {
        parts.push_back(fmt::format("{}: {}", key.text(), show(member)));
      }
      return fmt::format("{{{}}}", fmt::join(parts, ", "));
    case Kind::kInteger:
      return std::to_string(value.integer());
    case Kind::kText:
      return "'" + value.text() + "'";
    default:
      return value.text();
  }
}

std::string replaced(std::string_view text, char from, std::string_view to) {
  std::string result;
  for (const char letter : text) letter == from ? result += to : result += letter;
  return result;
}

/// As editors on any system save ASCII text.
std::vector<std::string> saved_forms(const std::string& text) {
  std::string little = "\xFF\xFE";
  std::string big = "\xFE\xFF";
  for (const char letter : replaced(text, '\n', "\r\n")) {
    little += {letter, '\0'};
    big += {'\0', letter};
  }
  return {text,
          little,
          big,
          "\xEF\xBB\xBF" + replaced(text, '\n', "\r\n"),
          replaced(text, '\n', " # caf\xE9\r"),
          replaced(text, '\n', " \t\n\n"),
          "---\n" + text + "...\n",
          text.substr(0, text.size() - 1)};
}

TEST(Yaml, ScalarsHaveTheTypesOfVersion11) {
  const std::vector<std::pair<Kind, std::vector<std::string>>> cases{
      {Kind::kNull, {"", "~", "null", "Null", "NULL"}},
      {Kind::kBoolean, {"true", "False", "yes", "NO", "on", "Off"}},
      {Kind::kInteger, {"0", "-1", "+1", "!!int 1", "99999999999999999999999"}},
      {Kind::kFloat, {"1.0", "1.", ".5", "1.0e+3", "-.inf", ".NaN", "1:30.5"}},
      {Kind::kDate, {"2024-11-05", "2024-1-5 10:00:00"}},
      {Kind::kText,
       {"\"1\"", "'true'", "!!str 1", "\"null\"", "08", "1e3", "0o7", "0X1", "1-3", "y", "none",
        "None", "tRUE", "1:60", "1 2"}}};
  for (const auto& [kind, texts] : cases) {
    for (const std::string& text : texts) {
      EXPECT_EQ(parse("a: " + text).members()[0].value.kind(), kind) << text;
    }
  }
  EXPECT_EQ(show(parse("[010, 0x1F, 0b11, 1_000, 1:30, -0x10, 00]")),
            "[8, 31, 3, 1000, 90, -16, 0]");
  EXPECT_GT(parse("18446744073709551617").integer(), std::int64_t{1} << 32);
}

TEST(Yaml, ValuesKnowTheirPlaceInEverySavedForm) {
  const std::vector<std::string> forms = saved_forms("a:\n  - b: [1, 22]\n    c:\n    d: 0\n");
  for (const std::string& text : std::span(forms).first(5)) {
    const auto members = parse(text).members()[0].value.items()[0].members();
    EXPECT_EQ(members[0].value.items()[1].where(), "f:2:12: a[0].b[1]");
    EXPECT_EQ(members[1].value.where(), "f:3:5: a[0].c");
  }
}

TEST(Yaml, OwnKeysWinOverMergedOnesAndEarlierMergesOverLater) {
  EXPECT_EQ(show(parse("[&x {a: 1, b: 1}, &y {b: 2, c: 2}, {<<: [*x, *y], a: 3}]").items()[2]),
            "{a: 3, b: 1, c: 2}");
  EXPECT_EQ(show(parse("{'<<': 1}")), "{<<: 1}");
  EXPECT_THAT(parsing("a: {<<: 1}"), refused_with("f:1:9: a: got the integer 1", "to merge"));
}

TEST(Yaml, ListsEveryRepeatedKey) {
  EXPECT_THAT(parsing("a: 1\nb:\n- {c: 1, 'c': 2}\na: 2\n"),
              refused_with("f:3:10: b[0].c: repeats the key 'c' of line 3",
                           "f:4:1: a: repeats the key 'a' of line 1"));
}

TEST(Yaml, RefusesWhatIsNotOnePlainDocument) {
  EXPECT_THAT(parsing("a: 1\n---\na: 2\n"), refused_with("f:2:1", "second document"));
  EXPECT_THAT(parsing("a: [1, 2\n"), refused_with("f:1:9", "open quote or bracket"));
  EXPECT_THAT(parsing("a: 'x\nb: 1\n"), refused_with("f:2:5", "open quote or bracket"));
  EXPECT_THAT(parsing("a:\u00A0x\nb: 1"), refused_with("f:1:3", "no-break space"));
  EXPECT_THAT(parsing("```yaml\na: 1"), refused_with("f:1:1: not valid YAML", "'```yaml'"));
  EXPECT_THAT(parsing("\xFF\xFE\x01\xDC"), refused_with("not valid UTF-16"));
  EXPECT_THAT(parsing("a:\n\t- 1\n"), refused_with("f:2:", "tab"));
  EXPECT_THAT(parsing("a: !!python/name:os.system x"), refused_with("f:1:4: a", "the tag"));
  EXPECT_THAT(parsing("[1]: 2"), refused_with("a list as a key"));
  EXPECT_THAT(parsing("a: *x"), refused_with("f:1:4", "anchor is not defined"));
  EXPECT_THAT(parsing("a: 1\n\x04\nb: 2"), refused_with("f:2:1", "control character"));
  EXPECT_THAT(parsing("a\0:\0"s), refused_with("f:1:2", "UTF-8"));
}

TEST(Yaml, BoundsWhatAFileCanCost) {
  std::string bomb = "a0: &a0 [1]\n";
  std::string chain = bomb;
  for (int i = 1; i < 40; ++i) {
    bomb += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}]\n", i, i - 1);
    chain += fmt::format("a{0}: &a{0} [*a{1}]\n", i, i - 1);
  }
  EXPECT_THAT(parsing(bomb), refused_with("more than 50000 values"));
  EXPECT_THAT(parsing(chain), refused_with("levels deep"));
  EXPECT_THAT(parsing("&a [*a]"), refused_with("its own anchor"));
  EXPECT_THAT(parsing(std::string(20000, '[')), refused_with("levels deep"));
  EXPECT_THAT(parsing(std::string(300, 'x')), refused_with("longer than 256"));
  EXPECT_THAT(parsing(std::string(yaml::kMaxBytes + 1, '#')), refused_with("larger than"));
}

TEST(Yaml, SaysWhyAFileCannotBeRead) {
  const TempDir folder;
  const auto reading = [](const std::filesystem::path& path) {
    return [path] {
      Faults faults;
      yaml::read(path, "f", faults);
    };
  };
  EXPECT_THAT(reading(folder.path() / "absent"), refused_with("f: cannot read: No such file"));
  EXPECT_THAT(reading(folder.path()), refused_with("f: cannot read: Is a directory"));
  EXPECT_THAT(reading("/dev/zero"), refused_with("larger than"));
}

/// One tree, as show() prints it and as block-style lines that follow a key or a dash.
struct Document {
  std::string flow;
  std::string block;
};

Document random_document(std::mt19937& random, int depth, const std::string& indent = "") {
  const unsigned kind = depth == 0 ? random() % 3 : 3 + random() % 2;
  const unsigned number = random() % 1000;
  if (kind == 0) return {std::to_string(number), fmt::format(" {:#x}\n", number)};
  if (kind == 1) return {fmt::format("'w{}'", number), fmt::format(" w{}\n", number)};
  if (kind == 2) return {"null", "\n"};

  const bool list = kind == 3;
  std::vector<std::string> flow;
  std::string block = "\n";
  for (unsigned i = 0; i <= number % 4; ++i) {
    const Document child = random_document(random, random() % depth, indent + "  ");
    flow.push_back(list ? child.flow : fmt::format("k{}: {}", i, child.flow));
    block += indent + (list ? "-" : fmt::format("k{}:", i)) + child.block;
  }
  return {fmt::format("{}{}{}", list ? '[' : '{', fmt::join(flow, ", "), list ? ']' : '}'), block};
}

TEST(Yaml, ARandomTreeReadsTheSameInEveryStyleAndSavedForm) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const auto [flow, block] = random_document(random, 4);
    ASSERT_EQ(show(parse(flow)), flow);
    for (const std::string& text : saved_forms(block)) ASSERT_EQ(show(parse(text)), flow) << text;
  }
}

TEST(Yaml, ADamagedDocumentIsReadOrRefusedWithAPosition) {
  const std::vector<std::string> splinters{"[",  "]",   "{",  "}",    ",",  ":",    "- ",    "? ",
                                           "\"", "'",   "\t", "\n",   "\r", "#",    "&a ",   "*a",
                                           "!",  "|\n", "%",  "<<: ", "\\", "\xFF", "---\n", "\0"s};
  for (unsigned seed = 0; seed < 3000; ++seed) {
    std::mt19937 random(seed);
    const Document document = random_document(random, 3);
    std::string text = seed % 2 == 0 ? document.flow : document.block;
    for (unsigned edits = 1 + random() % 3; edits > 0; --edits) {
      const std::size_t at = random() % text.size();
      const std::size_t length = random() % 3;
      text.replace(at, length, splinters[random() % splinters.size()]);
    }
    try {
      show(parse(text));
    } catch (const InputError& error) {
      ASSERT_THAT(error.what(), ::testing::ContainsRegex("^f:[1-9][0-9]*:[1-9][0-9]*: ")) << text;
    }
  }
}

}  // namespace
}  // namespace assay::testing
