#include "text/chat_template.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <thread>
#include <vector>

#include "support/refusal.h"
#include "support/temp_dir.h"

namespace assay {
namespace {

using testing::refused_with;

class ChatTemplateTest : public ::testing::Test {
 protected:
  void configure(std::string_view json) const { folder.write("tokenizer_config.json", json); }
  void save(std::string_view source) const { folder.write("chat_template.jinja", source); }
  std::optional<ChatTemplate> load() const { return ChatTemplate::load(folder.path()); }

  std::string render(std::string_view variables = "{}") const {
    return load().value().render(messages, true, parse_json(variables, "variables"));
  }

  testing::TempDir folder;
  Json messages = parse_json(R"([{"role": "user", "content": "{{ hi }}"}])", "messages");
};

TEST_F(ChatTemplateTest, IsEmptyForAModelWithoutOne) {
  EXPECT_FALSE(load());
  configure(R"({"chat_template": null})");
  EXPECT_FALSE(load());
}

TEST_F(ChatTemplateTest, ALinkThatLeadsNowhereIsRefusedRatherThanPassedOver) {
  configure(R"({"chat_template": "another template"})");
  std::filesystem::create_symlink("lost", folder.path() / "chat_template.jinja");
  EXPECT_THAT([&] { load(); }, refused_with("chat_template.jinja", "cannot read"));
}

TEST_F(ChatTemplateTest, SeesMessagesAsDataAndToolsAsNone) {
  save("{{ messages }} {{ add_generation_prompt }} {{ tools }} {{ documents }}");
  EXPECT_EQ(render("null"), "[{'role': 'user', 'content': '{{ hi }}'}] True None None");
}

TEST_F(ChatTemplateTest, PrefersTheFileHoweverItWasSaved) {
  configure(R"({"chat_template": "{% include 'never parsed' %}"})");
  save("\xEF\xBB\xBF{% if true %}\r\nfile\r\n{% endif %}\r\n");
  EXPECT_EQ(render(), "file\n");
}

TEST_F(ChatTemplateTest, TakesSpecialTokensInEveryForm) {
  configure(R"({"bos_token": {"content": "<s>"}, "eos_token": "old", "pad_token": null,
                "add_bos_token": true})");
  folder.write("special_tokens_map.json", R"({"eos_token": "</s>"})");
  save("{{ bos_token }}{{ eos_token }}{{ pad_token }}{{ add_bos_token }}");
  EXPECT_EQ(render(), "<s></s>");
  EXPECT_EQ(render(R"({"bos_token": 1})"), "1</s>");
}

TEST_F(ChatTemplateTest, ChoosesAmongNamedTemplatesByTools) {
  configure(R"({"chat_template": [{"name": "rag", "template": "{% include 'never parsed' %}"},
      {"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]})");
  EXPECT_EQ(render(R"({"tools": null})"), "plain");
  EXPECT_EQ(render(R"({"tools": []})"), "tools");
}

TEST_F(ChatTemplateTest, RefusesABadConfiguration) {
  for (const auto& [json, reason] : std::map<std::string, std::string>{
           {"[]", "expected an object, got a JSON array"},
           {R"({"chat_template": 1})", "chat_template: expected a string, got 1"},
           {R"({"chat_template": ["a"]})", "chat_template[0]: expected an object"},
           {R"({"chat_template": [{"name": "rag"}]})", "chat_template[0].template: is missing"},
           {R"({"chat_template": []})", "no chat template is named 'default'"},
           {R"({"chat_template": "\n{{ a|xmlattr }}"})",
            "chat_template:2: the filter 'xmlattr'"}}) {
    configure(json);
    EXPECT_THAT([&] { load(); }, refused_with(reason));
  }
}

TEST_F(ChatTemplateTest, RefusesBadVariablesAndWhatTheTemplateRaises) {
  save("\n{{ raise_exception('Roles must alternate') }}");
  EXPECT_THAT([&] { render("[]"); }, refused_with("must be an object"));
  EXPECT_THAT([&] { render(R"({"messages": []})"); }, refused_with("'messages' cannot be set"));
  EXPECT_THAT([&] { render(); }, ::testing::ThrowsMessage<InputError>(::testing::StrEq(
                                     "chat_template.jinja:2: Roles must alternate")));
}

TEST_F(ChatTemplateTest, RendersOnManyThreadsAtOnce) {
  save(
      "{% set n = namespace(sum=0) %}{% macro id(x) %}{{ x }}{% endmacro %}"
      "{% for _ in range(2000) %}{% set n.sum = n.sum + id(step)|int %}{% endfor %}{{ n.sum }}");
  const ChatTemplate chat = load().value();
  std::vector<std::jthread> threads(4);
  for (int step = 0; auto& thread : threads) {
    thread = std::jthread([this, chat, step] {
      EXPECT_EQ(chat.render(messages, false, {{"step", step}}), std::to_string(2000 * step));
    });
    ++step;
  }
}

}  // namespace
}  // namespace assay
