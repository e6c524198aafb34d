#include <atomic>

#include "cli/cli.h"
#include "server/server.h"
#include "support/fake_model.h"
#include "support/scripted_server.h"

namespace assay::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using Exchange = ScriptedServer::Exchange;

void answer(const Exchange& exchange) { exchange.reply(200, text_event("abc") + last_events(2)); }

class BenchServe : public Cli {
 protected:
  BenchServe() { setenv("OPENAI_API_KEY", "sk-of-a-test", /*replace=*/1); }
  ~BenchServe() override { unsetenv("OPENAI_API_KEY"); }

  Outcome bench(int port, const std::string& arguments) const {
    return run(fmt::format("bench serve --port {} --tokenizer {} {}", port, model_.path().string(),
                           arguments));
  }

  std::string file(const char* name) const { return scratch_.path() / name; }
};

TEST_F(BenchServe, MeasuresTheRealServer) {
  const Tokenizer tokenizer = Tokenizer::load(model_.path());
  FakeModel model({.vocabulary = tokenizer.size(), .context = 512, .cache_pages = 64});
  WorkerPool pool(1);
  Engine engine(model, pool, tokenizer, {.eos_tokens = {*tokenizer.eos()}}, {.max_running = 4});
  Server server("127.0.0.1", 0);
  const std::jthread thread(
      [&] { server.run(engine, {"tiny", ChatTemplate::load(model_.path())}); });
  const std::shared_ptr<Server> stopper(&server, [](Server* it) { it->stop(); });

  const std::string load = "--num-prompts 6 --input-len 20 --output-len 8 --max-concurrency 2 ";
  const Json result = bench(server.port(), load + "--request-rate 100 --json").json();
  EXPECT_EQ(result.at("model_id"), "tiny");
  EXPECT_EQ(result.at("completed"), 6);
  EXPECT_EQ(result.at("total_input_tokens"), 120);
  EXPECT_EQ(result.at("total_output_tokens"), 48);
  EXPECT_EQ(result.at("estimated_token_counts"), 0);
  EXPECT_GE(result.at("duration"), 0.06);
  EXPECT_LE(result.at("max_concurrent_requests"), 2);

  const Json chat = bench(server.port(), load + "--backend openai-chat --logprobs 2 --json").json();
  EXPECT_EQ(chat.at("total_output_tokens"), 48);
  EXPECT_GT(chat.at("total_input_tokens"), 120);  // The server counts its template too.

  const Outcome too_long = bench(server.port(), "--num-prompts 2");
  EXPECT_EQ(too_long.status, 3);
  EXPECT_THAT(too_long.out, ContainsRegex("\n2 +HTTP 400: .*512"));
  EXPECT_THAT(too_long.err, HasSubstr("error: every request failed"));
}

TEST_F(BenchServe, ShowsRepliesWithoutTokensAsFailures) {
  std::atomic<int> seen = 0;
  const ScriptedServer server([&](const Exchange& exchange) {
    const bool empty = ++seen % 10 == 0;
    exchange.reply(200, text_event(empty ? "" : "a", R"("stop")") + last_events(empty ? 0 : 1024));
  });
  const Outcome outcome = bench(server.port(),
                                "--model m --num-prompts 30 --output-len 1024 --goodput ttft:1e9 "
                                "--result-filename " +
                                    file("r.json"));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, AllOf(ContainsRegex("Successful requests: +27\n"),
                                 ContainsRegex("Output token throughput.*\\(3 failed\\)"),
                                 ContainsRegex("\n3 +HTTP 200 with no tokens"),
                                 HasSubstr("gaps between chunks")));
  const Json result = read_json(file("r.json"));
  EXPECT_EQ(result.at("failed"), 3);
  EXPECT_EQ(result.at("total_output_tokens"), 27 * 1024);
  EXPECT_EQ(result.at("request_goodput"), result.at("request_throughput"));
}

TEST_F(BenchServe, SaysWhenTokenCountsAreEstimated) {
  const ScriptedServer server(
      [](const Exchange& exchange) { exchange.reply(200, text_event("abc") + event("[DONE]")); });
  EXPECT_THAT(bench(server.port(), "--model m --num-prompts 2").out,
              ContainsRegex("Total generated tokens: +6 +\\(estimated for 2 replies\\)"));
}

TEST_F(BenchServe, SendsWhatTheFlagsSay) {
  const ScriptedServer server(answer);
  const std::string dataset = scratch_.write("p.jsonl", R"({"prompt": "hi", "output_tokens": 9})");
  const Outcome outcome =
      bench(server.port(),
            "--model m --served-model-name alias --dataset-name custom --num-prompts -1 --top-k 5 "
            "--custom-output-len -1 --temperature 0.7 --header X-A=b=c --request-id-prefix run- "
            R"(--extra-body '{"top_k": 6, "repetition_penalty": null}' --dataset-path )" +
                dataset);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const auto [head, body] = server.requests().at(0);
  EXPECT_THAT(head, AllOf(HasSubstr("POST /v1/completions "), HasSubstr("X-A: b=c\r\n"),
                          HasSubstr("Bearer sk-of-a-test\r\n"), HasSubstr("Id: run-0\r\n")));
  EXPECT_EQ(Json::parse(body), Json::parse(R"({
    "model": "alias", "prompt": "<|bos|><|start|>user\nhi<|eos|><|start|>assistant\n",
    "max_tokens": 9, "stream": true, "stream_options": {"include_usage": true},
    "temperature": 0.7, "top_k": 6})"));
}

TEST_F(BenchServe, WaitsForTheServerAndMeasuresNoWarmUp) {
  std::atomic<int> seen = 0;
  const ScriptedServer server(
      [&](const Exchange& exchange) { ++seen == 1 ? exchange.reply(503) : answer(exchange); });
  const Outcome outcome = bench(server.port(),
                                "--model m --ready-check-timeout-sec 600 --num-warmups 3 --json "
                                "--dataset-name prefix_repetition --num-prompts 11");
  EXPECT_EQ(outcome.json().at("completed"), 11);
  EXPECT_EQ(seen, 2 + 3 + 11);

  server.stop();
  const Outcome late = bench(server.port(), "--ready-check-timeout-sec 1");
  EXPECT_EQ(late.status, 3);
  EXPECT_THAT(late.err, HasSubstr("not ready within 1 s"));
}

TEST_F(BenchServe, AppendsResultsThatHoldNoSecret) {
  const ScriptedServer server([](const Exchange& exchange) { exchange.reply(401, exchange.head); });
  const std::string results = scratch_.write("all.json", "{}");
  const Outcome outcome = run(fmt::format(
      "bench serve --base-url http://anna:hunter2@127.0.0.1:{}/v1/ --model {} --num-prompts 1 "
      "--header X-Key=sesame --save-detailed --metadata tp=2 --append-result --result-filename {}",
      server.port(), model_.path().string(), results));
  const std::string saved(MappedFile(results).text());
  EXPECT_THAT(saved, AllOf(::testing::StartsWith("{}\n{\"date\""), HasSubstr(R"("tp":"2")"),
                           HasSubstr("POST /v1/completions "), HasSubstr("Basic ***"),
                           HasSubstr("X-Key: ******")));
  EXPECT_THAT(saved + outcome.out + outcome.err, Not(ContainsRegex("hunter2|YW5uYTpo|sesame")));
}

TEST_F(BenchServe, RefusesBeforeSendingAnything) {
  const ScriptedServer server(answer);
  const std::string dataset =
      scratch_.write("p.jsonl", "{\"prompt\": \"a\"}\n{\"promt\": \"b\"}\n");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"--dataset-name custom --dataset-path " + dataset, "p.jsonl:2: prompt: is missing"},
      {"--dataset-name sharegpt", "needs --dataset-path"},
      {"--dataset-name prefix_repetition --input-len 5", "applies to --dataset-name random"},
      {"--model m --result-dir " + dataset, "cannot write"},
      {"--metadata failed=0", "already has the key 'failed'"},
      {"--goodput ttft:5 itl:5", "'itl:5' is not ttft:MS"},
      {"--percentile-metrics ttft,tbt", "'tbt' is not a metric"},
      {"--metric-percentiles 50,101", "101 is outside"},
      {"--random-range-ratio 1", "less than 1"},
      {"--ramp-up-end-rps 5", "give all of"},
      {"--ramp-up-strategy linear --request-rate 2", "the ramp sets the rate"},
      {"--endpoint /v1/chat/completions", "needs --backend openai-chat"},
      {"--trust-remote-code", "runs no code from a model"},
  };
  for (const auto& [arguments, reason] : cases) {
    expect_refusal(bench(server.port(), arguments), reason);
  }
  expect_refusal(run(fmt::format("bench serve --port {} --model no/such", server.port())),
                 "give --tokenizer");
  EXPECT_EQ(server.requests().size(), 0);
}

}  // namespace
}  // namespace assay::testing
