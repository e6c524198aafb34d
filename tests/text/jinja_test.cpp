// What needs no outside implementation: refusals, limits, cost and properties of the syntax.
// tests/oracle/test_chat_template.py compares every feature with transformers.

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "support/refusal.h"
#include "text/jinja/lexer.h"
#include "text/jinja/limits.h"
#include "text/jinja/template.h"

namespace assay::jinja {
namespace {

using testing::refused_with;
using Cases = std::vector<std::pair<std::string, std::string>>;

std::string render(const std::string& source, const Namespace& variables = {}) {
  return Template(source, "t").render(variables);
}

std::string repeat(std::string_view text, std::size_t count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

void expect_rendered(const Cases& cases) {
  for (const auto& [source, text] : cases) EXPECT_EQ(render(source), text) << source;
}

void expect_refused_at_load(const Cases& cases) {
  for (const auto& [source, reason] : cases) {
    EXPECT_THAT([&] { Template(source, "t"); }, refused_with(reason)) << source.substr(0, 80);
  }
}

void expect_refused_when_rendered(const Cases& cases) {
  for (const auto& [source, reason] : cases) {
    const Template loaded(source, "t");
    EXPECT_THAT([&] { loaded.render({}); }, refused_with(reason)) << source;
  }
}

TEST(Jinja, RendersAsPythonDoes) {
  expect_rendered({
      {"  {% if 1 %}\r\n a {{- 1 }}\r\n  {# c #}\n{% endif %}\n", " a1\n"},
      {"{{ [none, true, 1.0, 1e16, \"it's\", (1,), {'a': x}] }}",
       "[None, True, 1.0, 1e+16, \"it's\", (1,), {'a': Undefined}]"},
      {"{{ 'añb世'[::-1][:3] }} {{ -7 // 2 }} {{ -7 % 2 }}", "世bñ -4 1"},
      {"{{ {'é': [1, none]}|tojson(indent=1) }}", "{\n \"é\": [\n  1,\n  null\n ]\n}"},
      {"{{ ' a<b> c'.split('<b>')[-1].lstrip()|upper }}", "C"},
      {"{{ [{'a': 2}, {}, {'a': 1}]|selectattr('a')|map(attribute='a')|sort|join('-') }}", "1-2"},
      {"{% set a = 0 %}{% for x in 'ab' %}{{ a }}{% set a = 1 %}{{ loop.last }}{% endfor %}{{ a }}",
       "0False0True0"},
      {"{% macro m(n, s='.') %}{{ n }}{{ s ~ m(n - 1) if n }}{% endmacro %}{{ m(2, s=':') }}",
       "2:1.0"},
  });
}

TEST(Jinja, RefusesUnsupportedSyntaxByNameAtLoad) {
  expect_refused_at_load({
      {"\n{% include 'x' %}", "t:2: the tag 'include' is not supported"},
      {"{% call m() %}{% endcall %}", "the tag 'call'"},
      {"{% raw %}{{ '{% endraw %}", "the tag 'raw'"},
      {"{% if false %}\n\n{{ x|wordwrap }}{% endif %}", "t:3: the filter 'wordwrap'"},
      {"{{ x is escaped }}", "the test 'escaped'"},
      {"{{ x|map('urlize') }}", "the filter 'urlize'"},
      {"{{ x|rejectattr('a', 'lower') }}", "the test 'lower'"},
      {"{% for x in y recursive %}{% endfor %}", "'recursive'"},
      {"{{ 2 ** 3 }}", "'**'"},
      {"{{ f(*x) }}", "'*'"},
      {"{{ cycler(1) }}", "'cycler'"},
  });
}

TEST(Jinja, PointsAtBadSyntax) {
  expect_refused_at_load({
      {"a\n{{ 1\n\n", "t:2: '{{' is not closed"},
      {"{{ 'a\n\n }}", "t:1: the string is not closed"},
      {"\r\n\r{{ $ }}", "t:3: unexpected character '$'"},
      {"\n\xFF", "t:2: the text is not valid UTF-8"},
      {"{% for x in y %}\n{% endif %}", "t:2: 'endif' does not belong"},
      {"{% if x %}", "expected 'endif' before the end"},
      {"{% for x in y %}{% macro m() %}{% break %}", "'break' is not directly inside a loop"},
      {"{{ 99999999999999999999 }}", "out of range"},
  });
}

TEST(Jinja, TracesARefusalToTheLineThatRan) {
  expect_refused_when_rendered({
      {"{% macro m() %}\n{{ raise_exception('no') }}{% endmacro %}\n{{ m() }}", "t:2: no"},
      {"{{ 'a'\n + none\n + 'b' }}", "t:2: cannot apply '+' to a string and none"},
      {"{% set a = {}.colour %}\n{{ a.b }}",
       "t:2: cannot look inside an undefined value ('colour')"},
      {"{% for x in [[1], 2] %}\n{% for y in x %}\n{{ y }}{% endfor %}{% endfor %}",
       "t:2: cannot iterate over an integer"},
  });
}

TEST(Jinja, RefusesWhatItWouldRenderDifferently) {
  expect_refused_when_rendered({
      {"{{ 'a'.zfill(3) }}", "the method 'zfill' of a string"},
      {"{{ '%d' % 1 }}", "formatting with '%'"},
      {"{{ '{:3}'.format(1) }}", "plain {} fields"},
      {"{{ '1'|int(base=2) }}", "the argument 'base'"},
      {"{{ '1_0'|int }}", "reading '1_0' as a number"},
      {"{{ [1]|select }}", "printing a generator"},
      {"{% set g = [1]|select %}{{ g|first }}{{ g|first }}", "a generator twice"},
      {"{{ 9223372036854775807 * 4 * 4 }}", "more than 64 bits"},
  });
}

TEST(Jinja, BoundsTheSource) {
  const std::size_t many = 50'000;
  expect_refused_at_load({
      {std::string(kMaxSourceBytes + 1, 'a'), "larger than 1 MiB"},
      {"{{" + repeat("(", many) + "}}", "nests more than 100"},
      {"{{" + repeat("not ", many) + "}}", "nests more than 100"},
      {"{{ " + repeat("-", many) + " }}", "nests more than 100"},
      {"{{ 1" + repeat(" if 1 else 1", many) + "}}", "nests more than 100"},
      {"{% set " + repeat("(", many) + "%}", "nests more than 100"},
      {repeat("{% if 1 %}", many), "nests more than 100"},
      {"{{ 1" + repeat("+1", many) + "}}", "more than 1000 levels"},
      {"{{ a" + repeat(".a", many) + "}}", "more than 1000 levels"},
      {"{{ a" + repeat("|trim", many) + "}}", "more than 1000 levels"},
  });
}

TEST(Jinja, BoundsTheRendering) {
  const auto iterate = [](std::string_view start, std::string_view next, int count) {
    return fmt::format(
        "{{% set n = namespace(x={}) %}}{{% for _ in range({}) %}}{{% set n.x = {} %}}{{% endfor "
        "%}}",
        start, count, next);
  };
  expect_refused_when_rendered({
      {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "recurses more than 1000"},
      {"{% macro m(a=m()) %}{% endmacro %}{{ m() }}", "recurses more than 1000"},
      {"{{ range(100001)|length }}", "more than 100000 items"},
      {iterate("0", "[n.x]", 101), "nested more than 100"},
      {iterate("0", "{'a': n.x}", 101), "nested more than 100"},
      {iterate("'a'", "n.x + n.x", 27), "past 64 MiB"},
      {"{% set a = 'a' * 1024 * 1024 %}{% for _ in range(65) %}{{ a }}{% endfor %}", "past 64 MiB"},
      {"{% set a = 'a' * 1024 * 1024 %}" + iterate("0", "'b' in a", 100'000), "steps"},
  });
}

// The sanitizers find a leak or a dangling reference here.
TEST(Jinja, FreesWhatRefersToItself) {
  expect_rendered({
      {"{% set n = namespace() %}{% set n.me = [n] %}{{ n.me[0] == n }}", "True"},
      {"{% set n = namespace() %}{% macro m() %}{{ n }}{% endmacro %}{% set n.m = m %}", ""},
  });
  expect_refused_when_rendered({
      {"{% set n = namespace() %}{% for x in [n] %}{% set n.l = loop %}{% endfor %}{{ n.l.last }}",
       "'loop' after its end"},
      {"{% set n = namespace() %}{% for x in [1] %}{% macro m() %}{{ x }}{% endmacro %}"
       "{% set n.m = m %}{% endfor %}{{ n['m']() }}",
       "after its scope has ended"},
  });
}

// At this size, work in proportion to the square would exhaust the budget of steps.
TEST(Jinja, TakesStepsInProportionToItsInput) {
  Dict dict;
  for (int i = 0; i < 20'000; ++i) dict.set(std::to_string(i), i);
  const std::string source =
      "{% for key in keys %}{% if keys[loop.index0] == key and keys|length == loop.length %}"
      "{{ dict[key] - loop.index0 }}{% endif %}{% endfor %}";
  EXPECT_EQ(render(source, {{"keys", dict.keys()}, {"dict", dict}}), std::string(20'000, '0'));
}

std::string draw_from(const std::vector<std::string>& pieces) {
  std::string text;
  for (const auto& piece :
       *rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(pieces))) {
    text += piece;
  }
  return text;
}

RC_GTEST_PROP(JinjaLexer, KeepsTextWithoutTags, ()) {
  const std::string text = draw_from({"a", " ", "\n", "}}", "%}", "#}", "{ ", "世", "'"}) + ".";
  RC_ASSERT(render(text) == text);
}

RC_GTEST_PROP(JinjaLexer, ReadsBackAnyPrintedString, ()) {
  const std::string text = draw_from(
      {"a", "'", "\"", "\\", "\n", "\r", "}}", "\x01", "7", "é", "\u2028", "\U000E0001", {'\0'}});
  const std::string printed = render("{{ [text] }}", {{"text", text}});
  RC_ASSERT(render("{{ " + printed + "[0] }}") == text);
}

RC_GTEST_PROP(JinjaLexer, CountsLinesWhateverIsTrimmed, ()) {
  const std::string source =
      draw_from({"\n", " ", "a", "{#\n-#}", "{%-\nx %}", "{{ '\n' -}}", "{%+ x\n+%}"}) + ".";
  RC_ASSERT(lex(source, "t").back().line == 1 + std::ranges::count(source, '\n'));
}

struct Sum {
  std::string source;
  long value;
  int precedence;
};

/// Integer arithmetic, with brackets only where precedence needs them.
Sum draw_sum(int depth) {
  if (depth == 0 || *rc::gen::element(true, false, false)) {
    const long value = *rc::gen::inRange(-9, 10);
    return {std::to_string(value), value, 2};
  }
  const Sum left = draw_sum(depth - 1);
  const Sum right = draw_sum(depth - 1);
  const char symbol = *rc::gen::element('+', '-', '*');
  const int precedence = symbol == '*' ? 1 : 0;
  const auto operand = [](const Sum& sum, int needed) {
    return sum.precedence < needed ? "(" + sum.source + ")" : sum.source;
  };
  return {operand(left, precedence) + symbol + operand(right, precedence + 1),
          symbol == '*' ? left.value * right.value
                        : left.value + (symbol == '+' ? right.value : -right.value),
          precedence};
}

RC_GTEST_PROP(JinjaParser, RespectsPrecedence, ()) {
  const Sum sum = draw_sum(4);
  RC_ASSERT(render("{{ " + sum.source + " }}") == std::to_string(sum.value));
}

RC_GTEST_PROP(JinjaParser, RendersADamagedTemplateOrNamesALine, ()) {
  const std::string whole =
      "{% macro m(a, b=[1.5, {'k': none}]) -%}\n{{ a[1:]|trim ~ b.1.k }}{% endmacro %}{# c #}\n"
      "{% for k, v in {'é\\x41': 2}.items() if v is not in (1,) %}{% set s %}{{ m(k) }}{% endset %}"
      "{{ s if 1 < -v }}{% if not loop.last %}{% break %}{% else %}x{% endif %}{% endfor %}";
  for (std::size_t start = 0; start < whole.size(); start += 7) {
    const std::size_t at = std::min(start + *rc::gen::inRange(0U, 7U), whole.size());
    std::string damaged = whole;
    damaged.replace(at, *rc::gen::inRange(0U, 9U),
                    *rc::gen::element<std::string>("", "(", "]", "'", "}}", "{%", ",", "|", "\\"));
    try {
      render(damaged);
    } catch (const InputError& error) {
      const std::string_view place = std::string_view(error.what()).substr(0, 4);
      RC_ASSERT(place == "t:1:" || place == "t:2:" || place == "t:3:");
    }
  }
}

}  // namespace
}  // namespace assay::jinja
