#include <cstdlib>

#include "base/json_lines.h"
#include "cli/cli.h"
#include "support/scripted_server.h"

namespace assay::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;
using Exchange = ScriptedServer::Exchange;

/// Right, wrong and invalid, for the three questions.
std::string reply_to(const Exchange& exchange) {
  if (exchange.body.contains("B?")) return " #### 2";
  return exchange.body.contains("C?") ? " It is 7." : " Who knows";
}

void as_openai(const Exchange& exchange) {
  if (exchange.head.starts_with("GET /v1/models")) {
    return exchange.reply(200, R"({"data": [{"id": "listed"}]})");
  }
  exchange.reply(200, text_event(reply_to(exchange), R"("stop")") + last_events(3));
}

class EvalGsm8k : public Cli {
 protected:
  static constexpr const char* kKey = "sk-made-up-for-this-test";

  EvalGsm8k() {
    fs::current_path(scratch_.path());
    setenv("OPENAI_API_KEY", kKey, /*overwrite=*/1);
    scratch_.write("rows.jsonl", R"({"question": "A?", "answer": "#### 1"}
{"question": "B?", "answer": "#### 2"}
{"question": "C?", "answer": "#### 3"}
{"question": "D?", "answer": "#### 4"}
)");
  }
  ~EvalGsm8k() override {
    unsetenv("OPENAI_API_KEY");
    fs::current_path(start_);
  }

  Outcome eval(const std::string& arguments) const {
    return run("eval gsm8k --dataset rows.jsonl --num-shots 1 --num-questions 3 " + arguments);
  }
  Outcome in_process(const std::string& arguments) const {
    return eval(
        fmt::format("--max_new_tokens 6 --model_dir {} {}", model_.path().string(), arguments));
  }

  static std::vector<Json> answers(const fs::path& path = "gsm8k-answers-1.jsonl") {
    std::vector<Json> all;
    read_json_lines(path, [&](const Field& line) { all.push_back(line.json()); });
    return all;
  }

  fs::path start_ = fs::current_path();
};

TEST_F(EvalGsm8k, InProcessRepliesAreTheModelsAndNoEarlierFileIsReplaced) {
  const Json first = in_process("--json").json();
  EXPECT_EQ(first["output"], "gsm8k-answers-1.jsonl");
  EXPECT_EQ(first["num_questions"], 3);
  EXPECT_THAT(in_process("--parallel 1").out, HasSubstr("Answers: gsm8k-answers-2.jsonl"));
  EXPECT_EQ(answers(), answers("gsm8k-answers-2.jsonl"));
  const Outcome generated = with_model(
      "generate --json --max_new_tokens 6 --prompt 'Question: A?\nAnswer: #### 1\n\n"
      "Question: D?\nAnswer:'");
  EXPECT_EQ(answers().at(2)["reply"], generated.json()["text"]);
}

TEST_F(EvalGsm8k, MarksAnOpenAiServerAtAnyFormOfItsUrl) {
  for (const char* route : {"", "/v1/", "/v1/completions"}) {
    const ScriptedServer server(as_openai);
    const Outcome outcome =
        eval("--json --parallel 1 --output a.jsonl --url " + server.url() + route);
    const Json result = outcome.json();
    EXPECT_EQ(result["accuracy"], 1.0 / 3);
    EXPECT_EQ(result["invalid"], 1.0 / 3);
    EXPECT_NEAR(result["accuracy_interval"][1].get<double>(), 0.7923, 1e-4);
    EXPECT_THAT(outcome.out + outcome.err, Not(HasSubstr(kKey)));

    const ScriptedServer::Request sent = server.requests().at(1);
    EXPECT_THAT(sent.head, StartsWith("POST /v1/completions "));
    EXPECT_THAT(sent.head, HasSubstr(fmt::format("Authorization: Bearer {}", kKey)));
    const Json body = parse_json(sent.body, "request");
    EXPECT_EQ(body["model"], "listed");
    EXPECT_EQ(body["prompt"], "Question: A?\nAnswer: #### 1\n\nQuestion: B?\nAnswer:");
    EXPECT_EQ(body["temperature"], 0);
    EXPECT_EQ(body["max_tokens"], 1024);
  }
  EXPECT_EQ(answers("a.jsonl").at(1).dump(),
            R"({"index":1,"question":"C?","reply":" It is 7.","answer":"7","label":"3",)"
            R"("correct":false})");
  EXPECT_EQ(answers("a.jsonl").at(2)["answer"], nullptr);
}

TEST_F(EvalGsm8k, SendsLightLlmWhatItsOwnScriptDoes) {
  const ScriptedServer server([](const Exchange& exchange) {
    exchange.reply(200, fmt::format(R"({{"generated_text": ["{}"]}})", reply_to(exchange)));
  });
  EXPECT_THAT(
      eval("--parallel 1 --url " + server.url() + "/generate").out,
      StartsWith("Accuracy: 0.333 (95% interval: 0.061 to 0.792; 1 of 3)\nInvalid: 0.333\n"));
  EXPECT_THAT(server.requests().at(0).head, StartsWith("POST /generate "));
  EXPECT_EQ(server.requests().at(0).body,
            R"({"inputs":"Question: A?\nAnswer: #### 1\n\nQuestion: B?\nAnswer:","parameters":{)"
            R"("temperature":0,"max_new_tokens":1024,"stop_sequences":["Question","Assistant:",)"
            R"("<|separator|>","Human:","\n\nQuestion"],"repetition_penalty":1.0,"top_p":1.0,)"
            R"("top_k":1}})");
}

TEST_F(EvalGsm8k, AFailedRequestIsNoInvalidAnswer) {
  const ScriptedServer server([](const Exchange& exchange) {
    if (!exchange.body.contains("C?")) return as_openai(exchange);
    exchange.reply(401, fmt::format(R"({{"error": {{"message": "bad key {}"}}}})", kKey));
  });
  const Outcome outcome = eval("--model_name m --url " + server.url());
  EXPECT_EQ(outcome.status, 3);
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, HasSubstr("question 2: HTTP 401"));
  EXPECT_THAT(outcome.err, Not(HasSubstr(kKey)));
  EXPECT_FALSE(fs::exists("gsm8k-answers-1.jsonl"));
}

TEST_F(EvalGsm8k, RefusesBeforeAnythingIsLoadedOrSent) {
  const ScriptedServer server(as_openai);
  const std::string url = "--url " + server.url();
  expect_refusal(eval(""), "--model_dir or --url is required");
  expect_refusal(eval(url + " --quant_type q8"), "--quant_type: has no effect on the server");
  expect_refusal(eval(url + " --threads 1"), "--threads: has no effect");
  expect_refusal(eval(url + "/v1/chat/completions"), "chat template");
  expect_refusal(eval(url + "/generate --model_name m"), "takes none");
  expect_refusal(eval(url + " --output ./rows.jsonl"), "also the file of --dataset");
  expect_refusal(eval("--url nowhere"), "not a URL");
  expect_refusal(in_process("--model_name m"), "use it with --url");
  EXPECT_TRUE(server.requests().empty());

  scratch_.write("rows.jsonl", "\n{\"question\": 1}");
  const Outcome malformed = in_process("");
  expect_refusal(malformed, "rows.jsonl:2: question: expected a string");
  EXPECT_THAT(malformed.err, Not(HasSubstr("loaded")));
}

}  // namespace
}  // namespace assay::testing
