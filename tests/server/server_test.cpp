#include "server/server.h"

#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <thread>

#include "server/http_client.h"
#include "server/tiny_engine.h"

namespace assay::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;

constexpr const char* kCompletions = "/v1/completions";
constexpr const char* kChat = "/v1/chat/completions";

/// The data of each server-sent event.
std::vector<std::string> events_of(std::string_view stream) {
  std::vector<std::string> events;
  for (std::size_t end = 0; (end = stream.find("\n\n")) != std::string_view::npos;) {
    EXPECT_TRUE(stream.starts_with("data: "));
    events.emplace_back(stream.substr(6, end - 6));
    stream.remove_prefix(end + 2);
  }
  EXPECT_EQ(stream, "");
  return events;
}

/// Adds a chunk to a reply as a client does: texts and lists grow, and the rest is overwritten.
void accumulate(Json& total, const Json& part) {
  if (total.is_string() && part.is_string()) {
    total = total.get<std::string>() + part.get<std::string>();
  } else if (total.is_array()) {
    total.insert(total.end(), part.begin(), part.end());
  } else if (total.is_object()) {
    for (const auto& [key, value] : part.items()) accumulate(total[key], value);
  } else {
    total = part;
  }
}

class Serving : public TinyEngine {
 protected:
  ~Serving() override {
    server.stop();
    model.resume();
  }

  Json post(const char* path, const Json& body, int status = 200) {
    const Reply reply = client.post(path, body.dump());
    EXPECT_EQ(reply.status, status) << reply.body;
    EXPECT_EQ(reply.headers.at("Content-Type"), "application/json");
    return Json::parse(reply.body);
  }

  /// The whole reply, having checked that the streamed one adds up to it.
  Json both_ways(const char* path, std::string_view request) {
    Json body = Json::parse(request);
    body.emplace("seed", 1);
    Json whole = post(path, body);
    body["stream"] = true;
    body["stream_options"]["include_usage"] = true;
    const Reply reply = client.post(path, body.dump());
    EXPECT_EQ(reply.headers.at("Content-Type"), "text/event-stream");

    const std::vector<std::string> events = events_of(reply.body);
    EXPECT_EQ(events.back(), "[DONE]");
    const Json last = Json::parse(events.at(events.size() - 2));
    EXPECT_EQ(last.at("choices"), Json::array());
    EXPECT_EQ(last.at("usage").at("total_tokens"), whole["usage"]["total_tokens"]);
    EXPECT_EQ(Json::parse(events[0]).value("prompt_token_ids", Json()),
              whole.value("prompt_token_ids", Json()));
    Json choices;
    for (const std::string& event : std::span(events).first(events.size() - 2)) {
      const Json choice = Json::parse(event).at("choices").at(0);
      accumulate(choices[choice.at("index").get<std::size_t>()], choice);
    }
    std::string expected = whole["choices"].dump();
    for (std::size_t at = 0; (at = expected.find(R"("message":)")) != std::string::npos;) {
      expected.replace(at + 1, 7, "delta");
    }
    EXPECT_EQ(choices.dump(), expected);
    return whole;
  }

  /// The text and finish reason with which both routes answer when the model says `reply`.
  std::pair<std::string, std::string> outcome(const std::vector<Token>& reply,
                                              const std::string& members) {
    model.script = FakeModel::replying(2, reply);
    Json plain = both_ways(kCompletions, R"({"prompt": "a", )" + members + "}")["choices"][0];
    model.script = FakeModel::replying(20, reply);
    Json chat = both_ways(kChat, R"({"messages": [{"role": "user", "content": "a"}], )" + members +
                                     "}")["choices"][0];
    EXPECT_EQ(chat["message"]["content"], plain["text"]);
    EXPECT_EQ(chat["finish_reason"], plain["finish_reason"]);
    return {plain["text"], plain["finish_reason"]};
  }

  /// Gives the server time to act on what it has been sent.
  void settle() {
    std::this_thread::sleep_for(100ms);
    EXPECT_EQ(client.get("/health").status, 200);
  }

  Server server{"127.0.0.1", 0};
  HttpClient client{server.port()};
  std::jthread io{[this] { server.run(engine, served); }};
};

using Outcome = std::pair<std::string, std::string>;

TEST_F(Serving, StopsAtAStopString) {
  EXPECT_EQ(outcome({'a', '.', 'b'}, R"("stop": ["."])"), Outcome("a", "stop"));
}

TEST_F(Serving, KeepsThePartOfATokenBeforeAStopString) {
  EXPECT_EQ(outcome({'a', kQuestionAndNewline, 'b'}, R"("stop": "\n")"), Outcome("a?", "stop"));
}

TEST_F(Serving, DeliversAnUnfinishedStopStringAtTheLimit) {
  EXPECT_EQ(outcome({'a', 'E', 'N', 'D'}, R"("stop": ["END"], "max_tokens": 3)"),
            Outcome("aEN", "length"));
}

TEST_F(Serving, NeverSendsHalfACharacter) {
  const std::vector<Token> reply = {'a', kEmojiHead, kEmojiTail};
  EXPECT_EQ(outcome(reply, R"("max_tokens": 3)"), Outcome("a😀", "length"));
  EXPECT_EQ(outcome(reply, R"("max_tokens": 2)"), Outcome("a\uFFFD", "length"));
}

TEST_F(Serving, EndsAtAnEndTokenUnlessToldNotTo) {
  const std::vector<Token> reply = {'a', kEos, 'b'};
  EXPECT_EQ(outcome(reply, R"("max_tokens": 3)"), Outcome("a", "stop"));
  EXPECT_EQ(outcome(reply, R"("max_tokens": 3, "ignore_eos": true)"), Outcome("ab", "length"));
  EXPECT_EQ(outcome(reply, R"("max_tokens": 3, "ignore_eos": true, "skip_special_tokens": false)"),
            Outcome("a<|eos|>b", "length"));
}

TEST_F(Serving, AChatShowsItsTokenIdsAndBytes) {
  model.script = FakeModel::replying(20, {kEmojiHead, kEmojiTail, kEos});
  Json reply = both_ways(kChat, R"({"messages": [{"role": "user", "content": "a"}],
      "logprobs": true, "top_logprobs": 2, "return_token_ids": true})");
  EXPECT_EQ(reply["object"], "chat.completion");
  EXPECT_EQ(reply["model"], "org/tiny");
  EXPECT_EQ(reply["prompt_token_ids"][0], kBos);
  EXPECT_EQ(reply["prompt_token_ids"][1], kStart);
  Json& choice = reply["choices"][0];
  EXPECT_EQ(choice["message"], Json::parse(R"({"role": "assistant", "content": "😀"})"));
  EXPECT_EQ(choice["token_ids"], Json({kEmojiHead, kEmojiTail, kEos}));
  Json& first = choice["logprobs"]["content"][0];
  EXPECT_EQ(first["token"], R"(bytes:\xf0\x9f)");
  EXPECT_EQ(first["bytes"], Json({0xf0, 0x9f}));
  EXPECT_EQ(first["top_logprobs"].size(), 2);
  EXPECT_EQ(first["top_logprobs"][0]["bytes"], first["bytes"]);
}

TEST_F(Serving, EchoLinesTokensUpWithTheText) {
  model.script = [](FakeModel::Context) { return 'z'; };
  Json choice = both_ways(kCompletions, R"({"prompt": "é<|start|>b", "echo": true, "logprobs": 1,
                                            "max_tokens": 2})")["choices"][0];
  EXPECT_EQ(choice["text"], "é<|start|>bzz");
  Json& logprobs = choice["logprobs"];
  EXPECT_EQ(logprobs["tokens"],
            Json({"<|bos|>", R"(bytes:\xc3)", R"(bytes:\xa9)", "<|start|>", "b", "z", "z"}));
  EXPECT_EQ(logprobs["text_offset"], Json({0, 0, 0, 1, 10, 11, 12}));
  EXPECT_TRUE(logprobs["token_logprobs"][0].is_null() && logprobs["top_logprobs"][0].is_null());
  EXPECT_EQ(logprobs["top_logprobs"][4].size(), 2);  // The likeliest, and the actual one.
  EXPECT_EQ(logprobs["top_logprobs"][5].size(), 1);
}

TEST_F(Serving, ScoresAPromptAsTheModelDoes) {
  std::vector<Token> prompt(300);
  for (std::size_t i = 0; i < prompt.size(); ++i) prompt[i] = static_cast<Token>('a' + i % 26);
  const Json request = {{"prompt", {prompt}}, {"echo", true}, {"logprobs", 1}, {"max_tokens", 0}};
  Json reply = both_ways(kCompletions, request.dump());
  EXPECT_EQ(reply["usage"]["completion_tokens"], 0);
  EXPECT_EQ(reply["choices"][0]["text"], std::string(prompt.begin(), prompt.end()));
  const Json& logprobs = reply["choices"][0]["logprobs"]["token_logprobs"];
  ASSERT_EQ(logprobs.size(), prompt.size());
  std::vector<float> logits(model.limits().vocabulary);
  for (std::size_t i = 1; i < prompt.size(); ++i) {
    model.fill_logits(std::span(prompt).first(i), logits);
    double sum = 0;
    for (const double logit : logits) sum += std::exp(logit);
    const double printed = logprobs[i];
    EXPECT_NEAR(printed, logits[prompt[i]] - std::log(sum), 1e-5);
    EXPECT_EQ(printed, static_cast<float>(printed));
  }
}

TEST_F(Serving, ChoicesAreNumberedPromptByPrompt) {
  const std::string rest = R"(, "ignore_eos": true, "return_token_ids": true, "max_tokens": 8})";
  Json reply = both_ways(kCompletions, R"({"prompt": ["a", "bc"], "n": 3)" + rest);
  Json alone = both_ways(kCompletions, R"({"prompt": "bc", "n": 2)" + rest);
  ASSERT_EQ(reply["choices"].size(), 6);
  EXPECT_EQ(reply["choices"][4]["prompt_token_ids"], Json({kBos, 'b' + 0, 'c' + 0}));
  EXPECT_EQ(reply["choices"][4]["token_ids"], alone["choices"][1]["token_ids"]);
  EXPECT_NE(reply["choices"][4]["token_ids"], reply["choices"][3]["token_ids"]);
  EXPECT_EQ(reply["usage"]["prompt_tokens"], 5);
  EXPECT_EQ(reply["usage"]["completion_tokens"], 48);
}

TEST_F(Serving, CachedTokensAreThoseThatTheRequestDidNotCompute) {
  const Json request = {{"prompt", std::string(200, 'a')}, {"n", 2}, {"seed", 1}, {"logprobs", 1}};
  Json first = post(kCompletions, request);
  Json second = post(kCompletions, request);
  EXPECT_EQ(first["usage"]["prompt_tokens_details"]["cached_tokens"], 0);
  EXPECT_GE(second["usage"]["prompt_tokens_details"]["cached_tokens"], 192);
  EXPECT_EQ(second["choices"], first["choices"]);
}

TEST_F(Serving, DescribesItself) {
  EXPECT_EQ(Json::parse(client.get("/v1/models").body)["data"][0]["id"], "org/tiny");
  EXPECT_EQ(Json::parse(client.get("/v1/models/org%2Ftiny").body)["id"], "org/tiny");
  EXPECT_EQ(client.get("/v1/models/org/tiny").status, 200);
  EXPECT_EQ(client.get("/v1/models/other").status, 404);
  EXPECT_EQ(client.get(kChat).headers.at("Allow"), "POST");
  EXPECT_EQ(client.post("/health", "").status, 405);
}

TEST_F(Serving, ErrorsHaveOpenAisShape) {
  EXPECT_EQ(post(kCompletions, {{"model", "x"}}, 404), Json::parse(R"({"error": {
      "message": "model: \"x\" is not served here; use \"org/tiny\"",
      "type": "invalid_request_error", "param": "model", "code": "model_not_found"}})"));
  const Json stream = {{"prompt", "a"}, {"stream", true}, {"suffix", "b"}};
  EXPECT_EQ(post(kCompletions, stream, 400)["error"]["param"], "suffix");
}

TEST_F(Serving, AnErrorIsValidJsonWhateverWasSent) {
  for (const std::string body : {"", "{", "[]", "{\"prompt\": \"\xff\"}", R"({"prompt": "\ud800"})",
                                 R"({"prompt": "a", "a\u0000b": 1})", R"({"n": 1e999})"}) {
    const Reply reply = client.post(kCompletions, body);
    EXPECT_EQ(reply.status, 400) << body;
    EXPECT_EQ(Json::parse(reply.body)["error"]["type"], "invalid_request_error");
  }
  EXPECT_THAT(Json::parse(client.get("/%ff").body)["error"]["message"].get<std::string>(),
              HasSubstr("no route /\uFFFD"));
}

TEST_F(Serving, NoChoiceStartsIfOneIsInvalid) {
  model.pause();
  post(kCompletions, {{"prompt", {"a", std::string(kContext, 'b')}}}, 400);
  model.resume();
  post(kCompletions, {{"prompt", "c"}, {"max_tokens", 1}});
  EXPECT_EQ(model.computed_tokens, 2);
}

TEST_F(Serving, AFailureIsReportedAndSurvived) {
  model.before_forward = [](const Batch&) { fail("out of memory"); };
  EXPECT_EQ(post(kCompletions, {{"prompt", "a"}}, 500)["error"]["type"], "server_error");
  const auto events = events_of(client.post(kCompletions, R"({"prompt":"a","stream":true})").body);
  ASSERT_EQ(events.size(), 1);
  EXPECT_EQ(Json::parse(events[0])["error"]["type"], "server_error");
  EXPECT_THAT(events[0], HasSubstr("out of memory"));
  model.before_forward = nullptr;
  post(kCompletions, {{"prompt", "a"}});
}

TEST_F(Serving, ADisconnectCancelsRunningAndQueuedWork) {
  for (const bool stream : {false, true}) {
    const Json request = {
        {"prompt", "a"}, {"n", 8}, {"max_tokens", 400}, {"ignore_eos", true}, {"stream", stream}};
    model.forward_calls = 0;
    model.pause();
    {
      HttpClient leaving(server.port());
      leaving.send_post(kCompletions, request.dump());
      model.wait_until_blocked();
    }
    settle();
    model.resume();
    post(kCompletions, {{"prompt", "b"}, {"max_tokens", 1}});
    EXPECT_EQ(model.forward_calls, 2);  // The one that was under way, and ours.
  }
}

TEST_F(Serving, AClientThatDoesNotReadHoldsNobodyUp) {
  // More than the sockets' buffers hold.
  const Json request = Json::parse(R"({"messages": [{"role": "user", "content": "a"}], "n": 16,
      "max_tokens": 400, "ignore_eos": true, "logprobs": true, "top_logprobs": 20, "stream": true})");
  HttpClient stalled(server.port());
  stalled.send_post(kChat, request.dump());
  stalled.read_head();
  post(kCompletions, {{"prompt", "b"}, {"max_tokens", 400}, {"ignore_eos", true}});
  EXPECT_GE(model.computed_tokens, 16 * 400);
}

}  // namespace
}  // namespace assay::testing
