#include "engine/engine.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <future>
#include <limits>
#include <list>

#include "engine/blocking.h"
#include "engine/pick.h"
#include "engine/sampler.h"
#include "engine/tokens.h"
#include "support/fake_model.h"
#include "support/refusal.h"
#include "support/temp_dir.h"
#include "support/tiny_tokenizer.h"

namespace assay {
namespace {

using testing::FakeModel;
using ::testing::HasSubstr;
using testing::pick;
using testing::refused_with;

constexpr Token kQuestionNewline = 259;
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

const Tokenizer& tokenizer() {
  static const Tokenizer instance = [] {
    const testing::TempDir folder;
    testing::write_tiny_tokenizer(folder.path(), {"?\n"});
    return Tokenizer::load(folder.path());
  }();
  return instance;
}

struct Rig {
  explicit Rig(int pages = 64, EngineOptions options = {}, const GenerationConfig& generation = {},
               int threads = 1)
      : model({.vocabulary = tokenizer().size(), .context = 1000, .cache_pages = pages}),
        pool(threads),
        engine(model, pool, tokenizer(), generation, options) {}

  /// Runs `request` on a model that says `reply`.
  Update say(const Tokens& reply, Request request = {},
             const std::function<void(const Update&)>& on_update = {}) {
    request.prompt = {kPromptToken};
    request.max_new_tokens = request.max_new_tokens.value_or(static_cast<int>(reply.size()));
    model.script = FakeModel::replying(1, reply);
    return run_to_end(engine, request, on_update);
  }

  static constexpr Token kPromptToken = 70;
  FakeModel model;
  WorkerPool pool;
  Engine engine;
};

/// A request in flight.
class Client {
 public:
  Client(Engine& engine, Request request, std::size_t cancel_after = -1)
      : cancel_after_(cancel_after) {
    const std::scoped_lock lock(mutex_);
    ticket_ = engine.submit(std::move(request), [this](Update piece) { hear(std::move(piece)); });
  }

  void cancel() {
    const std::scoped_lock lock(mutex_);
    ticket_.reset();
  }

  const Update& result() {
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [&] { return whole_.finish.has_value(); });
    return whole_;
  }

 private:
  void hear(Update piece) {
    const std::scoped_lock lock(mutex_);
    EXPECT_FALSE(whole_.finish) << "an update after the last";
    EXPECT_TRUE(whole_.tokens.empty() || piece.prompt_scores.empty());
    append(whole_, std::move(piece));
    if (whole_.tokens.size() >= cancel_after_) ticket_.reset();
    ended_.notify_one();
  }

  std::size_t cancel_after_;
  std::mutex mutex_;
  std::condition_variable ended_;
  Update whole_;
  std::optional<Engine::Ticket> ticket_;
};

Request plain(int prompt_tokens, int new_tokens, Token filler = 70) {
  return {.prompt = Tokens(prompt_tokens, filler),
          .max_new_tokens = new_tokens,
          .ignore_eos = true,
          .logprobs = 2};
}

/// What a request that ignores EOS should give, worked out with no scheduler and no cache.
Update reference(const FakeModel& model, const Request& request) {
  Sampler sampler(request);
  LogitScratch scratch(model.limits().vocabulary);
  std::vector<float> logits(model.limits().vocabulary);
  Tokens context = request.prompt;
  Update whole;
  for (std::size_t known = 1; request.score_prompt && known < context.size(); ++known) {
    model.fill_logits(std::span(context).first(known), logits);
    whole.prompt_scores.push_back(*sampler.score(logits, context[known], scratch));
  }
  while (std::ssize(whole.tokens) < *request.max_new_tokens) {
    model.fill_logits(context, logits);
    context.push_back(whole.tokens.emplace_back(*sampler.sample(logits, scratch)).token);
  }
  return whole;
}

Tokens byte_by_byte(std::string_view text) {
  return tokenizer().encode(text, AddSpecialTokens::kNo);
}

Request random_request(int context) {
  const int size = pick(1, context - 1);
  Request request = plain(size, pick(0, std::min(context - size, 80)));
  if (pick(0, 1) == 0) request.prompt[pick(0, size - 1)] = pick(1, 2);
  request.score_prompt = pick(0, 3) == 0;
  request.sampling = {.temperature = static_cast<float>(pick(0, 2)),
                      .top_k = 30 * pick(0, 1),
                      .top_p = pick(0, 1) == 0 ? 1 : 0.8F,
                      .frequency_penalty = static_cast<float>(pick(0, 1)),
                      .repetition_penalty = static_cast<float>(pick(1, 2)),
                      .seed = static_cast<std::uint64_t>(pick(0, 2))};
  return request;
}

RC_GTEST_PROP(Engine, LoadChangesNoBit, ()) {
  const int pages = pick(1, 8);
  const EngineOptions options{.max_running = pick(1, 8),
                              .max_batch_tokens = pick(0, 1) == 0 ? pick(1, 70) : 512,
                              .share_prefixes = pick(0, 5) > 0,
                              .retained_tokens = pick(0, 500)};
  std::vector<std::pair<Request, std::size_t>> requests(pick(1, 8));
  for (auto& [request, cancel_after] : requests) {
    request = random_request(std::min(pages, 4) * kPageTokens);
    cancel_after = pick(1, 200);
  }

  std::list<Client> clients;
  Rig rig(pages, options, {}, pick(1, 2));
  rig.model.pause();
  for (const auto& [request, cancel_after] : requests) {
    clients.emplace_back(rig.engine, request, cancel_after);
  }
  rig.model.resume();
  for (auto client = clients.begin(); const auto& [request, cancel_after] : requests) {
    const Update& result = client++->result();
    Update expected = reference(rig.model, request);
    const bool cancelled = cancel_after < expected.tokens.size();
    if (cancelled) expected.tokens.resize(cancel_after);
    RC_ASSERT(result.finish == (cancelled ? Finish::kCancelled : Finish::kLength));
    RC_ASSERT(result.tokens == expected.tokens);
    RC_ASSERT(result.prompt_scores == expected.prompt_scores);
  }
  // This needs every page.
  RC_ASSERT(run_to_end(rig.engine, plain(pages * kPageTokens, 0, 5)).finish == Finish::kLength);
}

/// Mostly repeats the token five places back, so that drafts are partly right.
void favour_repeats(FakeModel::Context context, std::span<float> logits) {
  if (context.size() >= 5) logits[context[context.size() - 5]] += 3 * logits[0];
}

constexpr EngineOptions kAlwaysDrafting{.speculate = true, .draft_price = 0};

RC_GTEST_PROP(Speculation, ChangesNoBit, ()) {
  const int pages = pick(1, 8);
  std::vector<Request> requests(pick(1, 8));
  for (Request& request : requests) request = random_request(std::min(pages, 3) * kPageTokens);
  Rig rig(pages,
          {.max_batch_tokens = pick(0, 1) == 0 ? pick(1, 70) : 512,
           .speculate = true,
           .draft_price = 0.1 * pick(0, 2)},
          {}, pick(1, 2));
  rig.model.edit_logits = favour_repeats;
  const std::vector<Update> results = run_all(rig.engine, requests);
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const Update expected = reference(rig.model, requests[i]);
    RC_ASSERT(results[i].finish == Finish::kLength);
    RC_ASSERT(results[i].tokens == expected.tokens);
    RC_ASSERT(results[i].prompt_scores == expected.prompt_scores);
  }
}

/// Runs `request` with the prompt "abcdefgh", on a model that says `reply`.
Update copy_prompt(Rig& rig, Request request, std::string_view reply = "abcdefgh") {
  request.prompt = byte_by_byte("abcdefgh");
  request.max_new_tokens = request.max_new_tokens.value_or(8);
  rig.model.script = FakeModel::replying(8, byte_by_byte(reply));
  rig.model.forward_calls = 0;
  return run_to_end(rig.engine, request);
}

TEST(Speculation, ARequestEndsInTheMiddleOfARightDraft) {
  Rig rig(64, kAlwaysDrafting);
  const auto expect_end = [&](const Request& request, std::string_view text, std::size_t tokens) {
    const Update result = copy_prompt(rig, request);
    EXPECT_EQ(result.text, text);
    EXPECT_EQ(result.tokens.size(), tokens);
    EXPECT_EQ(rig.model.forward_calls, 2);
  };
  expect_end({}, "abcdefgh", 8);
  expect_end({.max_new_tokens = 3}, "abc", 3);
  expect_end({.stop = {"de"}}, "abc", 5);
  expect_end({.stop_tokens = {'e'}}, "abcd", 5);
}

TEST(Speculation, NonFiniteLogitsMatterOnlyAfterARightGuess) {
  Rig rig(64, kAlwaysDrafting);
  rig.model.edit_logits = [](FakeModel::Context context, std::span<float> logits) {
    if (context.back() == 'd') logits[3] = kNan;
  };
  EXPECT_EQ(copy_prompt(rig, {}, "abcxxxxx").text, "abcxxxxx");
  const Update failed = copy_prompt(rig, {});
  EXPECT_EQ(failed.text, "abcd");
  EXPECT_THAT(failed.error, HasSubstr("after 12 tokens are infinite or NaN"));
}

TEST(Engine, ARepeatedPromptIsCachedAndGivesTheSameBits) {
  Rig rig;
  const Update first = run_to_end(rig.engine, plain(100, 10));
  const Update second = run_to_end(rig.engine, plain(100, 10));
  EXPECT_EQ(first.cached_tokens, 0);
  EXPECT_EQ(second.cached_tokens, 99);
  EXPECT_EQ(second.tokens, first.tokens);
}

TEST(Engine, ManyCopiesAtOnceGiveTheSameBits) {
  Rig rig(200, {}, {}, 2);
  const Request request = plain(100, 10);
  const Update expected = reference(rig.model, request);
  const std::vector<Update> results = run_all(rig.engine, std::vector(100, request));
  ASSERT_EQ(results.size(), 100);
  for (const Update& result : results) EXPECT_EQ(result.tokens, expected.tokens);
  EXPECT_EQ(rig.model.computed_tokens, 99 + 100 * 10);
}

TEST(Engine, ScoringFetchesLogitsInFewChunks) {
  Rig rig;
  Request request = plain(200, 0);
  request.score_prompt = true;
  const Update result = run_to_end(rig.engine, request);
  EXPECT_EQ(result.prompt_scores.size(), 199);
  EXPECT_TRUE(result.tokens.empty());
  EXPECT_EQ(rig.model.logits_calls, 4);
}

TEST(Engine, WithoutALimitRunsUntilTheContextIsFull) {
  Rig rig(2);
  EXPECT_EQ(rig.engine.context_length(), 128);
  EXPECT_EQ(Rig(64).engine.context_length(), 1000);
  const Update result = run_to_end(rig.engine, {.prompt = Tokens(100, 70), .ignore_eos = true});
  EXPECT_EQ(result.tokens.size(), 28);
  EXPECT_EQ(result.finish, Finish::kLength);
}

TEST(Stops, ASingleTokenStopString) {
  const Update result = Rig().say(byte_by_byte("Hi. No."), {.stop = {"."}});
  EXPECT_EQ(result.text, "Hi");
  EXPECT_EQ(result.tokens.size(), 3);
  EXPECT_EQ(result.finish, Finish::kStop);
}

TEST(Stops, AStopStringInsideAToken) {
  const Update result = Rig().say({'a', kQuestionNewline}, {.stop = {"\n"}});
  EXPECT_EQ(result.text, "a?");
  EXPECT_EQ(result.finish, Finish::kStop);
}

TEST(Stops, WithheldTextIsDeliveredAtTheEnd) {
  Rig rig;
  Tokens reply = byte_by_byte("an EN");
  Update result = rig.say(reply, {.stop = {"END"}});
  EXPECT_EQ(result.text, "an EN");
  EXPECT_EQ(result.finish, Finish::kLength);

  reply.push_back(*tokenizer().eos());
  result = rig.say(reply, {.skip_special_tokens = false, .stop = {"END"}});
  EXPECT_EQ(result.text, "an EN");
  EXPECT_EQ(result.finish, Finish::kStop);
}

TEST(Stops, NoUpdateHoldsPartOfACharacter) {
  Rig rig;
  std::vector<std::string> pieces;
  const auto collect = [&](const Update& update) { pieces.push_back(update.text); };
  rig.say(byte_by_byte("a😀"), {}, collect);
  EXPECT_THAT(pieces, ::testing::ElementsAre("a", "", "", "", "😀"));
  pieces.clear();
  rig.say(byte_by_byte("a😀"), {.max_new_tokens = 3}, collect);
  EXPECT_THAT(pieces, ::testing::ElementsAre("a", "", "\uFFFD"));
}

TEST(Stops, EosAndStopTokens) {
  Rig rig(64, {}, {.eos_tokens = {'x'}});
  const Token eos = *tokenizer().eos();
  const Tokens reply{'a', eos, 'b', 'x', 'c'};
  EXPECT_EQ(rig.say(reply).tokens.size(), 2);
  EXPECT_EQ(rig.say(byte_by_byte("axb")).text, "a");
  EXPECT_EQ(rig.say(reply, {.ignore_eos = true}).text, "abxc");
  EXPECT_EQ(rig.say(reply, {.ignore_eos = true, .stop_tokens = {'c'}}).text, "abx");
  EXPECT_EQ(rig.say(reply, {.ignore_eos = true, .skip_special_tokens = false}).text,
            fmt::format("a{}bxc", tokenizer().bytes_of(eos)));
}

TEST(Failures, AnExceptionLeavesNothingUncomputedInTheCache) {
  Rig rig;
  run_to_end(rig.engine, plain(100, 1));
  const auto expect_recovery = [&](const Request& request, auto& hook) {
    hook = [](auto&&...) { fail("out of luck"); };
    const Update failed = run_to_end(rig.engine, request);
    EXPECT_EQ(failed.finish, Finish::kFailed);
    EXPECT_EQ(failed.error, "out of luck");
    hook = nullptr;
    EXPECT_EQ(run_to_end(rig.engine, request).tokens, reference(rig.model, request).tokens);
  };
  expect_recovery(plain(80, 5), rig.model.before_copy);
  expect_recovery(plain(300, 5), rig.model.before_forward);
  expect_recovery(plain(500, 5), rig.model.edit_logits);
}

TEST(Failures, NonFiniteLogitsFailOnlyTheirRequest) {
  Rig rig;
  rig.model.edit_logits = [](FakeModel::Context context, std::span<float> logits) {
    if (context[0] == 9 && context.size() == 12) logits[3] = kNan;
  };
  Request scored = plain(20, 5, 9);
  scored.score_prompt = true;
  rig.model.pause();
  Client healthy(rig.engine, plain(10, 5));
  Client sampling(rig.engine, plain(10, 5, 9));
  Client scoring(rig.engine, scored);
  rig.model.resume();
  EXPECT_EQ(healthy.result().tokens, reference(rig.model, plain(10, 5)).tokens);
  EXPECT_EQ(sampling.result().tokens.size(), 2);
  EXPECT_TRUE(scoring.result().prompt_scores.empty());
  for (Client* client : {&sampling, &scoring}) {
    EXPECT_EQ(client->result().finish, Finish::kFailed);
    EXPECT_THAT(client->result().error, HasSubstr("after 12 tokens are infinite or NaN"));
  }
}

TEST(Cancellation, TakesEffectBeforeTheNextStep) {
  Rig rig(1);
  rig.model.pause();
  Client running(rig.engine, plain(10, 50));
  rig.model.wait_until_blocked();
  Client waiting(rig.engine, plain(10, 50));
  Client survivor(rig.engine, plain(10, 1, 9));
  running.cancel();
  waiting.cancel();
  rig.model.resume();
  EXPECT_EQ(running.result().finish, Finish::kCancelled);
  EXPECT_EQ(waiting.result().finish, Finish::kCancelled);
  EXPECT_EQ(survivor.result().finish, Finish::kLength);
  EXPECT_EQ(rig.model.forward_calls, 2);
}

TEST(Cancellation, AssigningToATicketCancelsItsRequest) {
  std::promise<Finish> finish;
  Rig rig;
  rig.model.pause();
  Engine::Ticket ticket = rig.engine.submit(plain(10, 50), [&](const Update& update) {
    if (update.finish) finish.set_value(*update.finish);
  });
  ticket = rig.engine.submit(plain(10, 1), [](const Update&) {});
  rig.model.resume();
  EXPECT_EQ(finish.get_future().get(), Finish::kCancelled);
}

TEST(Cancellation, DestroyingTheEngineEndsEveryRequest) {
  std::list<Client> clients;
  {
    Rig rig(64, {.max_running = 2});
    rig.model.before_forward = [](const Batch&) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    };
    for (int i = 0; i < 5; ++i) clients.emplace_back(rig.engine, plain(10, 990));
  }
  for (Client& client : clients) EXPECT_EQ(client.result().finish, Finish::kCancelled);
}

TEST(Cancellation, ThrowingFromABlockingCallLeavesTheEngineUsable) {
  Rig rig;
  EXPECT_THROW(run_to_end(rig.engine, plain(10, 900), [](const Update&) { refuse("enough"); }),
               InputError);
  EXPECT_EQ(run_to_end(rig.engine, plain(10, 3)).finish, Finish::kLength);
}

TEST(Validation, NamesTheParameter) {
  Rig rig;
  const auto expect_refused = [&](Request request, const auto&... parts) {
    if (request.prompt.empty()) request.prompt = {1};
    EXPECT_THAT([&] { run_to_end(rig.engine, request); }, refused_with(parts...));
  };
  const float infinity = std::numeric_limits<float>::infinity();
  for (const float bad : {kNan, infinity, -2.5F}) {
    expect_refused({.sampling = {.temperature = bad}}, "temperature");
    expect_refused({.sampling = {.top_p = bad}}, "top_p");
    expect_refused({.sampling = {.min_p = bad}}, "min_p");
    expect_refused({.sampling = {.presence_penalty = bad}}, "presence_penalty");
    expect_refused({.sampling = {.frequency_penalty = bad}}, "frequency_penalty");
    expect_refused({.sampling = {.repetition_penalty = bad}}, "repetition_penalty");
  }
  expect_refused({.sampling = {.top_k = -2}}, "top_k");
  expect_refused({.sampling = {.repetition_penalty = 0}}, "repetition_penalty");
  expect_refused({.prompt = {1, tokenizer().size()}}, "prompt[1]");
  expect_refused({.prompt = Tokens(1000)}, "prompt has 1000", "context length is 1000");
  expect_refused(plain(1001, 0), "prompt has 1001");
  expect_refused(plain(900, 101), "max_tokens is 101", "1001 in all", "at most 100");
  expect_refused(plain(900, std::numeric_limits<int>::max()), "max_tokens");
  expect_refused(plain(1, -1), "max_tokens");
  expect_refused({.stop = {"a", ""}}, "stop[1] is empty");
  expect_refused({.stop = {"\xF0\x9F"}}, "stop[0]", "UTF-8");
  expect_refused({.stop = {std::string(1025, 'a')}}, "stop[0]", "1024");
  expect_refused({.stop = std::vector<std::string>(65, "a")}, "stop has 65", "64");
  expect_refused({.stop_tokens = {-1}}, "stop_token_ids[0]");
  expect_refused({.logprobs = 21}, "logprobs", "20");
  EXPECT_THAT([&] { rig.engine.validate({}); }, refused_with("prompt is empty"));
  EXPECT_THAT([] { Rig(64, {.max_batch_tokens = 0}); }, refused_with("max_batch_tokens"));
}

TEST(DefaultSampling, FollowsTheGenerationConfig) {
  const auto defaults = [](const GenerationConfig& config) {
    return Rig(1, {}, config).engine.default_sampling();
  };
  EXPECT_EQ(defaults({}).temperature, 1);
  EXPECT_NE(defaults({}).seed, defaults({}).seed);
  EXPECT_EQ(defaults({.do_sample = false, .temperature = 0.5}).temperature, 0);
  const Sampling s = defaults(
      {.temperature = 0.5, .top_k = 20, .top_p = 0.75, .min_p = 0.25, .repetition_penalty = 2});
  EXPECT_EQ(std::tuple(s.temperature, s.top_k, s.top_p, s.min_p, s.repetition_penalty),
            std::tuple(0.5, 20, 0.75, 0.25, 2));
}

}  // namespace
}  // namespace assay
