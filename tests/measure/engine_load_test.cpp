#include "measure/engine_load.h"

#include <cmath>

#include "measure/engine_bench.h"
#include "support/fake_model.h"
#include "support/refusal.h"
#include "support/temp_dir.h"
#include "support/tiny_tokenizer.h"

namespace assay::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class EngineUnderLoad : public ::testing::Test {
 protected:
  static constexpr Token kEos = 257;

  EngineUnderLoad() {
    model_.script = [](FakeModel::Context context) { return context.front(); };
  }

  static Tokenizer tokenizer_in(const TempDir& folder) {
    write_tiny_tokenizer(folder.path());
    return Tokenizer::load(folder.path());
  }

  /// The model answers the first with a's, the second with b's, and so on.
  static std::vector<Request> lettered(std::initializer_list<int> outputs, int prompt = 3) {
    std::vector<Request> requests;
    for (const int length : outputs) {
      requests.push_back(fixed_request(std::vector<Token>(prompt, 'a' + requests.size()), length));
    }
    return requests;
  }

  EngineLoad run(std::span<const Request> requests, int concurrency) {
    Progress progress("test", requests.size(), "requests");
    return run_load(engine_, requests, concurrency, progress);
  }

  TempDir folder_;
  FakeModel model_{{.vocabulary = 259, .context = 512, .cache_pages = 8}};
  WorkerPool pool_{1};
  Engine engine_{model_, pool_, tokenizer_in(folder_), {}, {.share_prefixes = false}};
};

TEST_F(EngineUnderLoad, ResultsAreInTheOrderGiven) {
  const EngineLoad load = run(lettered({9, 1, 2}), 3);
  load.require_success();
  EXPECT_EQ(load.traces[0].text, "aaaaaaaaa");
  EXPECT_EQ(load.traces[1].text, "b");
  EXPECT_THAT(load.tokens[2], ElementsAre('c', 'c'));
  for (const Trace& trace : load.traces) {
    EXPECT_EQ(trace.input_tokens, 3);
    ASSERT_EQ(trace.chunks.size(), trace.output_tokens);
    EXPECT_TRUE(std::ranges::is_sorted(trace.chunks));
    EXPECT_LE(trace.sent, trace.chunks.front());
    EXPECT_EQ(trace.ended, trace.chunks.back());
  }
}

TEST_F(EngineUnderLoad, NoMoreThanTheCapAreOpenAtOnce) {
  for (const int cap : {1, 3}) {
    const std::vector<Trace> traces = run(lettered({40, 5, 30, 1, 20, 9, 3}), cap).traces;
    EXPECT_TRUE(std::ranges::is_sorted(traces, {}, &Trace::sent));
    for (auto trace = traces.begin(); trace != traces.end(); ++trace) {
      const auto open = [&](const Trace& earlier) { return earlier.ended > trace->sent; };
      EXPECT_LT(std::count_if(traces.begin(), trace, open), cap);
    }
  }
}

TEST_F(EngineUnderLoad, AFixedRequestGoesOnPastTheEndOfText) {
  EXPECT_THAT(run(std::vector{fixed_request({kEos}, 3)}, 1).tokens[0],
              ElementsAre(kEos, kEos, kEos));
}

TEST_F(EngineUnderLoad, AFailureIsInItsTraceAndTheRestRun) {
  model_.edit_logits = [](FakeModel::Context context, std::span<float> logits) {
    if (context.front() == 'b') logits[0] = std::nanf("");
  };
  const std::vector<Request> requests = lettered({2, 2, 2});
  const EngineLoad load = run(requests, 1);
  EXPECT_TRUE(load.traces[1].failed());
  EXPECT_EQ(load.traces[2].text, "cc");
  const auto second_failed = ThrowsMessage<std::runtime_error>(HasSubstr("request 2: "));
  EXPECT_THAT([&] { load.require_success(); }, second_failed);
  EXPECT_THAT([&] { run_bench(engine_, requests, 0, 1); }, second_failed);
}

TEST_F(EngineUnderLoad, ARefusedRequestEndsTheRunAndNotTheEngine) {
  EXPECT_THAT([&] { run(lettered({400, 600}), 2); }, refused_with("context length"));
  EXPECT_EQ(run(lettered({2}), 1).traces[0].text, "aa");
}

TEST_F(EngineUnderLoad, WarmingUpIsNotTimedAndSavesNoWork) {
  EXPECT_EQ(run_bench(engine_, lettered({1, 1}, 100), 3, 1).size(), 2);
  EXPECT_EQ(model_.computed_tokens, 5 * 100);
}

TEST_F(EngineUnderLoad, ABatchWithoutEvictionComputesNoTokenTwice) {
  const std::vector<Request> requests = lettered({150, 150, 150, 150, 150}, 10);
  const int batch = batch_without_eviction(requests, model_.limits());
  EXPECT_EQ(batch, 2);
  run(requests, batch).require_success();
  EXPECT_EQ(model_.computed_tokens, 5 * 159);
}

TEST_F(EngineUnderLoad, RandomRequestsRepeatAndDiffer) {
  const auto requests = random_requests(engine_.tokenizer(), 2, 30, 4);
  EXPECT_EQ(requests[1].prompt.size(), 30);
  EXPECT_EQ(requests[1].max_new_tokens, 4);
  EXPECT_NE(requests[0].prompt, requests[1].prompt);
  EXPECT_EQ(random_requests(engine_.tokenizer(), 2, 30, 4)[1].prompt, requests[1].prompt);
}

}  // namespace
}  // namespace assay::testing
