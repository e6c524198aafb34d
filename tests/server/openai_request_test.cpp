#include "server/openai_request.h"

#include <rapidcheck.h>

#include <nlohmann/json.hpp>
#include <set>

#include "server/tiny_engine.h"
#include "support/refusal.h"

namespace assay::testing {
namespace {

using ::testing::ElementsAre;
using Cases = std::initializer_list<std::pair<std::string, std::string>>;

class Parsing : public TinyEngine {
 protected:
  OpenAiRequest parse(Route route, std::string_view body) const {
    return parse_openai_request(route, body, engine, served);
  }

  /// `members` are laid over a minimal request.
  OpenAiRequest parse_with(Route route, const Json& members) const {
    Json body =
        Json::parse(route == Route::kChat ? R"({"messages": [{"role": "user", "content": "hi"}]})"
                                          : R"({"prompt": "hi"})");
    body.update(members);
    return parse(route, body.dump());
  }
  OpenAiRequest completion(const std::string& members) const {
    return parse_with(Route::kCompletions, Json::parse("{" + members + "}"));
  }
  OpenAiRequest chat(const std::string& members) const {
    return parse_with(Route::kChat, Json::parse("{" + members + "}"));
  }

  std::string spelling(const OpenAiRequest& request) const {
    std::string text;
    for (const Token token : request.prompts[0].tokens) text += engine.tokenizer().bytes_of(token);
    return text;
  }
};

TEST_F(Parsing, UnsetFieldsAreTheModelsOrOpenAis) {
  const Request request = completion(R"("top_p": 0.5, "temperature": null)").engine_request(0);
  EXPECT_EQ(request.sampling.temperature, 0.75F);
  EXPECT_EQ(request.sampling.top_k, 50);
  EXPECT_EQ(request.sampling.top_p, 0.5F);
  EXPECT_EQ(request.max_new_tokens, 16);
  EXPECT_EQ(chat("").settings.max_new_tokens, std::nullopt);
}

TEST_F(Parsing, EveryParameterReachesTheEngine) {
  const Request request = completion(R"(
      "temperature": 1.5, "top_k": -1, "min_p": 0.25, "presence_penalty": 1, "seed": -1,
      "frequency_penalty": -1, "repetition_penalty": 1.25, "max_tokens": 7.0, "stop": "x",
      "stop_token_ids": [3], "ignore_eos": true, "skip_special_tokens": false, "logprobs": 2,
      "echo": true, "add_special_tokens": false)")
                              .engine_request(0);
  const Sampling& sampling = request.sampling;
  EXPECT_THAT((std::vector{sampling.temperature, sampling.min_p, sampling.presence_penalty,
                           sampling.frequency_penalty, sampling.repetition_penalty}),
              ElementsAre(1.5, 0.25, 1, -1, 1.25));
  EXPECT_EQ(sampling.top_k, 0);
  EXPECT_EQ(sampling.seed, UINT64_MAX);
  EXPECT_EQ(request.max_new_tokens, 7);
  EXPECT_EQ(request.logprobs, 2);
  EXPECT_THAT(request.stop, ElementsAre("x"));
  EXPECT_THAT(request.stop_tokens, ElementsAre(3));
  EXPECT_THAT(request.prompt, ElementsAre('h', 'i'));
  EXPECT_TRUE(request.ignore_eos && request.score_prompt && !request.skip_special_tokens);
}

TEST_F(Parsing, OnlyTextGetsABos) {
  EXPECT_THAT(completion(R"("prompt": "a")").prompts[0].tokens, ElementsAre(kBos, 'a'));
  EXPECT_THAT(completion(R"("prompt": ["a", "b"])").prompts[1].tokens, ElementsAre(kBos, 'b'));
  EXPECT_THAT(completion(R"("prompt": [1, 2])").prompts[0].tokens, ElementsAre(1, 2));
  EXPECT_THAT(completion(R"("prompt": [[1], [2, 3]])").prompts[1].tokens, ElementsAre(2, 3));
}

TEST_F(Parsing, AChoicesSeedDependsOnItsPlaceAmongNAlone) {
  const auto seed = [](const OpenAiRequest& request, int choice) {
    return request.engine_request(choice).sampling.seed;
  };
  const OpenAiRequest seeded = completion(R"("prompt": ["a", "b"], "n": 3, "seed": 5)");
  EXPECT_EQ(seed(seeded, 0), 5);
  EXPECT_EQ((std::set{seed(seeded, 0), seed(seeded, 1), seed(seeded, 2)}).size(), 3);
  EXPECT_EQ(seed(seeded, 4), seed(completion(R"("n": 2, "seed": 5)"), 1));
  const OpenAiRequest unseeded = completion(R"("prompt": ["a", "a"])");
  EXPECT_NE(seed(unseeded, 0), seed(unseeded, 1));
}

TEST_F(Parsing, MessagesAreRenderedWithExactlyOneBos) {
  EXPECT_EQ(spelling(chat(R"("messages": [
      {"role": "developer",
       "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
      {"role": "assistant", "content": "c", "refusal": null, "tool_calls": [], "name": "d"}])")),
            "<|bos|><|start|>system\na\nb<|eos|><|start|>assistant\nc<|eos|><|start|>assistant\n");
  EXPECT_EQ(spelling(chat(R"("chat_template_kwargs": {"eos_token": "!"},
                             "add_generation_prompt": false)")),
            "<|bos|><|start|>user\nhi!");
}

TEST_F(Parsing, AChatNeedsATemplate) {
  served.chat_template.reset();
  EXPECT_THAT([&] { chat(""); }, refused_with("org/tiny", "/v1/completions"));
}

TEST_F(Parsing, NeutralValuesAndHarmlessFieldsPass) {
  const std::string members = R"(
      "tools": [], "tool_choice": "none", "logit_bias": {}, "suffix": "", "stop": "", "n": 2,
      "best_of": 2, "response_format": {"type": "text"}, "length_penalty": 1.0, "echo": false,
      "user": "u", "metadata": {"a": "b"}, "store": true, "from_the_future": null,
      "model": "org/tiny", "stream_options": {"include_obfuscation": false})";
  EXPECT_EQ(completion(members).choices(), 2);
  EXPECT_EQ(chat(members).choices(), 2);
}

TEST_F(Parsing, ARefusalNamesTheParameter) {
  for (const auto& [members, message] : Cases{
           {R"("logit_bias": {"1": 2})", "logit_bias: is not supported"},
           {R"("tools": [{}])", "tools: is not supported"},
           {R"("suffix": "x")", "suffix: is not supported"},
           {R"("response_format": {"type": "json_object"})", R"(set it to {"type":"text"})"},
           {R"("best_of": 2)", "best_of: is not supported"},
           {R"("do_sample": false)", "do_sample: is not a parameter"},
           {R"("stream_options": {"usage": true})", "stream_options.usage: is not a parameter"},
           {R"("temperature": "1")", R"(temperature: expected a number, got "1")"},
           {R"("temperature": 1e300)", "temperature: expected a smaller number"},
           {R"("top_p": 1.5)", "top_p"},
           {R"("max_tokens": 1.5)", "max_tokens: expected an integer"},
           {R"("max_tokens": 4294967297)", "max_tokens: expected an integer"},
           {R"("max_tokens": 512)", "context length is 512"},
           {R"("seed": 1e30)", "seed: expected an integer"},
           {R"("n": 129)", "n: expected an integer from 1 to 128, got 129"},
           {R"("stream": 1)", "stream: expected true or false"},
           {R"("stop": ["a", 1])", "stop[1]: expected a string"},
           {R"("stop": [""])", "stop[0]"},
           {R"("model": "other")", R"(use "org/tiny")"},
       }) {
    EXPECT_THAT([&] { completion(members); }, refused_with(message));
    EXPECT_THAT([&] { chat(members); }, refused_with(message));
  }
}

TEST_F(Parsing, RefusesABadCompletion) {
  for (const auto& [members, message] : Cases{
           {R"("prompt": null)", "prompt: is required"},
           {R"("prompt": [])", "prompt is empty"},
           {R"("prompt": 1)", "prompt: expected a string or an array of token ids"},
           {R"("prompt": [[1], [2, "a"]])", "prompt[1][1]: expected an integer"},
           {R"("prompt": [[1], [262]])", "from 0 to 261"},
           {R"("prompt": ["a", ")" + std::string(600, 'x') + R"("])", "prompt[1]: prompt has 601"},
           {R"("prompt": [[1],[1],[1],[1],[1],[1],[1],[1],[1]], "n": 128)",
            "has 9 elements; the limit is 8"},
           {R"("logprobs": 21)", "logprobs: expected an integer from 0 to 20"},
       }) {
    EXPECT_THAT([&] { completion(members); }, refused_with(message));
  }
}

TEST_F(Parsing, RefusesABadChat) {
  for (const auto& [members, message] : Cases{
           {R"("messages": [])", "messages: is empty"},
           {R"("messages": ["hi"])", "messages[0]: expected an object"},
           {R"("messages": [{"role": "user"}])", "messages[0].content: is required"},
           {R"("messages": [{"role": "tool", "content": ""}])", "messages[0].role: expected"},
           {R"("messages": [{"role": "assistant", "tool_calls": [{}]}])", "[0].tool_calls: is not"},
           {R"("messages": [{"role": "user", "content": [{"type": "image_url"}]}])", "image_url"},
           {R"("top_logprobs": 2)", "top_logprobs: needs logprobs"},
           {R"("max_tokens": 1, "max_completion_tokens": 2)", "differs from max_tokens"},
           {R"("chat_template_kwargs": {"messages": []})", "'messages'"},
           {R"("echo": true)", "echo: is not supported"},
       }) {
    EXPECT_THAT([&] { chat(members); }, refused_with(message));
  }
}

Json any_json(int depth) {
  static const std::vector<std::string> words = {"",        "user", "text", "role",
                                                 "content", "type", "é"};
  const int kind = *rc::gen::inRange(0, depth > 0 ? 8 : 6);
  if (kind == 0) return nullptr;
  if (kind == 1) return *rc::gen::arbitrary<bool>();
  if (kind == 2) return *rc::gen::inRange(-1, 4);
  if (kind == 3) return *rc::gen::arbitrary<std::int64_t>();
  if (kind == 4) return *rc::gen::element(0.5, -0.0, 1e-300, 1e19, -1e300);
  if (kind == 5) return *rc::gen::elementOf(words);
  Json parent = kind == 6 ? Json::array() : Json::object();
  for (int left = *rc::gen::inRange(0, 4); left > 0; --left) {
    if (parent.is_array()) parent.push_back(any_json(depth - 1));
    if (parent.is_object()) parent[*rc::gen::elementOf(words)] = any_json(depth - 1);
  }
  return parent;
}

TEST_F(Parsing, AnyValueAnywhereIsRefusedOrRunnable) {
  const Json shared = Json::parse(R"({
      "model": "org/tiny", "n": 2, "best_of": null, "seed": 1, "temperature": 1, "top_k": 1,
      "repetition_penalty": 1, "max_tokens": 2, "stop": ["a"], "stop_token_ids": [1], "tools": [],
      "stream": true, "stream_options": {"include_usage": true}, "response_format": {}})");
  const Json own[] = {Json::parse(R"({"prompt": [[1], "a"], "logprobs": 1, "echo": true})"),
                      Json::parse(R"({"logprobs": true, "top_logprobs": 1,
      "chat_template_kwargs": {"eos_token": ""},
      "messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]}]})")};
  int accepted = 0;
  int refused = 0;
  EXPECT_TRUE(rc::check([&] {
    for (int round = 0; round < 20; ++round) {
      Json body = shared;
      body.update(own[round % 2]);
      Json* place = &body;
      do {
        const auto child = *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, place->size()));
        place = &*std::next(place->begin(), static_cast<std::ptrdiff_t>(child));
      } while (place->is_structured() && !place->empty() && *rc::gen::inRange(0, 4) > 0);
      *place = any_json(2);

      OpenAiRequest request;
      try {
        request = parse(Route{round % 2 == 1}, body.dump());
      } catch (const InputError& error) {
        RC_ASSERT(std::string_view(error.what()).size() < 300U);
        ++refused;
        continue;
      }
      ++accepted;
      RC_ASSERT(request.choices() > 0);
      for (int i = 0; i < request.choices(); ++i) engine.validate(request.engine_request(i));
    }
  }));
  EXPECT_GT(accepted, 100);
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace assay::testing
