#include "engine/scheduler.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <list>
#include <numeric>

#include "engine/pick.h"
#include "engine/tokens.h"
#include "support/fake_model.h"

namespace assay {
namespace {

using testing::pick;

Tokens operator+(Tokens a, const Tokens& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

/// Drives a scheduler as the engine does, and checks each step against its promises.
class Simulation {
 public:
  struct Client : Sequence {
    std::size_t final_size = 0;
    Tokens guess;  ///< Its draft in every step but the first.
    bool done = false;
  };

  explicit Simulation(PageCache::Options options, int max_running = 256, int max_batch_tokens = 512)
      : model({.vocabulary = 2, .context = 1 << 20, .cache_pages = options.capacity}),
        cache(options),
        scheduler_(cache, max_running, max_batch_tokens),
        max_running_(max_running),
        max_batch_tokens_(max_batch_tokens) {}

  Client& add(Tokens prompt, int new_tokens, bool score = false) {
    Client& client = clients.emplace_back();
    client.final_size = prompt.size() + new_tokens;
    client.next_output = score ? 0 : static_cast<int>(prompt.size()) - 1;
    client.tokens = std::move(prompt);
    scheduler_.add(client);
    return client;
  }

  void remove(Client& client) {
    if (!std::exchange(client.done, true)) scheduler_.remove(client);
  }

  bool idle() const { return std::ranges::all_of(clients, &Client::done); }

  /// A step that `fails` makes neither its copies nor its forward pass.
  void step(bool fails = false) {
    const Step step = scheduler_.schedule();
    check_shape(step);
    if (!fails) {
      for (const auto [from, to] : step.copies) model.copy_page(from, to);
      model.forward(step.batch);
      check_logits(step);
      for (Sequence* sequence : step.sequences) generate(static_cast<Client&>(*sequence));
      scheduler_.commit(step);
    }
    for (Sequence* sequence : step.sequences) {
      auto& client = static_cast<Client&>(*sequence);
      client.draft = client.guess;
      if (fails || client.tokens.size() == client.final_size) remove(client);
    }
  }

  void finish() {
    while (!idle()) step();
  }

  int cached_tokens(Tokens prompt, int new_tokens = 1, bool score = false) {
    const Client& client = add(std::move(prompt), new_tokens, score);
    finish();
    return *client.cached_tokens;
  }

  testing::FakeModel model;
  PageCache cache;
  std::list<Client> clients;

 private:
  static void require(bool condition, std::string_view promise) {
    if (!condition) fail("broken promise: {}", promise);
  }

  /// Rarely 1, and a function of the tokens, so that equal prompts continue alike.
  static void generate(Client& client) {
    Tokens& tokens = client.tokens;
    if (client.table.tokens < std::ssize(tokens)) return;
    const auto append = [&] { tokens.push_back(tokens.size() % 50 == 0 ? 1 : 0); };
    append();
    for (const Token guess : client.draft) {
      if (guess != tokens.back() || tokens.size() == client.final_size) return;
      append();
    }
  }

  void check_shape(const Step& step) const {
    require(!step.sequences.empty(), "progress");
    require(std::ssize(step.sequences) <= max_running_, "max_running");
    require(std::ssize(step.batch.tokens) <= max_batch_tokens_, "max_batch_tokens");
    for (const Sequence* sequence : std::span(step.sequences).first(step.sequences.size() - 1)) {
      require(sequence->table.tokens == std::ssize(sequence->tokens), "only the last is cut short");
    }
  }

  void check_logits(const Step& step) {
    int row = 0;
    for (std::size_t i = 0; i < step.sequences.size(); ++i) {
      const Sequence& sequence = *step.sequences[i];
      const Tokens tokens = sequence.tokens + sequence.draft;
      for (int output = 1; output <= step.batch.segments[i].outputs; ++output) {
        std::array<float, 2> expected{};
        model.fill_logits(std::span(tokens).first(sequence.next_output + output), expected);
        require(std::ranges::equal(model.logits(row++, 1), expected), "each row, once, in order");
      }
    }
  }

  Scheduler scheduler_;
  int max_running_;
  int max_batch_tokens_;
};

RC_GTEST_PROP(Scheduler, GivesEverySequenceItsOwnLogitsAndLeaksNoPage, ()) {
  const int capacity = pick(1, 10);
  const bool share = pick(0, 7) > 0;
  Simulation simulation({.capacity = capacity, .retained = pick(0, capacity), .share = share},
                        pick(1, 8), pick(0, 1) == 0 ? pick(1, 70) : 512);
  const int context = std::min(capacity, 5) * kPageTokens;

  for (int event = pick(1, 60); event > 0; --event) {
    const int kind = pick(0, 9);
    if (kind < 5) {
      // Mostly zeros, so that prompts share prefixes of every length.
      const int aligned = std::min(context - 1, pick(1, 4) * kPageTokens + pick(-1, 1));
      Tokens prompt(pick(0, 2) == 0 ? aligned : pick(1, context - 1));
      const int size = static_cast<int>(prompt.size());
      if (pick(0, 1) == 0) prompt[pick(0, size - 1)] = pick(1, 2);
      Tokens& guess =
          simulation.add(prompt, pick(1, std::min(context - size, 140)), pick(0, 5) == 0).guess;
      guess.resize(pick(0, 1) * pick(1, 12));
      if (!guess.empty()) guess[pick(0, static_cast<int>(guess.size()) - 1)] = pick(0, 2);
    } else if (kind == 5 && !simulation.idle()) {
      const int index = pick(0, static_cast<int>(simulation.clients.size()) - 1);
      simulation.remove(*std::next(simulation.clients.begin(), index));
    } else if (kind == 6 && !simulation.idle()) {
      simulation.step(/*fails=*/true);
    } else {
      for (int steps = pick(1, 40); steps > 0 && !simulation.idle(); --steps) simulation.step();
    }
  }
  simulation.finish();
  RC_ASSERT(simulation.cache.available() == capacity);
}

constexpr PageCache::Options kRoomy{.capacity = 200, .retained = 200};

TEST(Scheduler, RequestsThatArriveTogetherComputeTheirPrefixOnce) {
  Simulation simulation(kRoomy);
  for (int i = 1; i <= 8; ++i) simulation.add(counting(0, 700) + counting(1000 * i, 60), 1);
  simulation.finish();
  EXPECT_EQ(simulation.model.computed_tokens, 700 + 8 * 60);
  EXPECT_EQ(simulation.model.forward_calls, 3);
}

TEST(Scheduler, EqualPromptsRepeatOnlyTheirLastToken) {
  for (const int size : {30, 64, 65, 128, 700}) {
    Simulation simulation(kRoomy);
    for (int i = 0; i < 8; ++i) simulation.add(counting(0, size), 1);
    simulation.finish();
    EXPECT_EQ(simulation.model.computed_tokens, size + 7) << size;
  }
}

TEST(Scheduler, TheNextTurnContinuesInPlaceAfterTheGeneratedTokens) {
  Simulation simulation(kRoomy);
  const auto& first = simulation.add(counting(0, 100), 50);
  simulation.finish();
  EXPECT_EQ(simulation.cached_tokens(first.tokens + counting(500, 20)), 149);
  EXPECT_EQ(simulation.model.copied_pages, 0);
}

TEST(Scheduler, RecomputedPagesJoinTheCachedOnes) {
  Simulation simulation(kRoomy);
  const Tokens shared = counting(0, 128);
  simulation.cached_tokens(shared + counting(1000, 100));
  EXPECT_EQ(simulation.cached_tokens(shared + counting(2000, 100), 1, /*score=*/true), 0);
  EXPECT_EQ(simulation.cached_tokens(shared + counting(1000, 101)), 228);
  EXPECT_EQ(simulation.cached_tokens(shared + counting(2000, 101)), 228);
}

TEST(Scheduler, SharesNothingWhenToldNotTo) {
  Simulation simulation({.capacity = 8, .retained = 8, .share = false});
  simulation.cached_tokens(counting(0, 100));
  EXPECT_EQ(simulation.cached_tokens(counting(0, 100)), 0);
  EXPECT_EQ(simulation.model.written_pages(), 2);
}

TEST(Scheduler, EvictsTheLeavesOfTheLeastRecentlyUsed) {
  Simulation simulation({.capacity = 5, .retained = 5});
  simulation.cached_tokens(counting(1000, 128));
  simulation.cached_tokens(counting(2000, 128));
  simulation.cached_tokens(counting(1000, 129));
  simulation.cached_tokens(counting(3000, 64));
  EXPECT_EQ(simulation.cache.match(counting(1000, 128)).full_pages.size(), 2);
  EXPECT_EQ(simulation.cache.match(counting(2000, 128)).full_pages.size(), 1);
}

TEST(Scheduler, PrefixesThatNobodyReusesTakeBoundedMemory) {
  Simulation simulation({.capacity = 200, .retained = 6});
  for (int i = 0; i < 50; ++i) simulation.cached_tokens(counting(1000 * i, 128));
  EXPECT_LE(simulation.model.written_pages(), 6 + 2);
}

TEST(Scheduler, RepeatingARequestTakesNoMoreMemory) {
  Simulation simulation(kRoomy);
  for (int i = 0; i < 20; ++i) simulation.cached_tokens(counting(0, 100), 100);
  EXPECT_LE(simulation.model.written_pages(), 4 + 1);
}

TEST(Scheduler, ALongPromptDoesNotHoldUpDecoding) {
  Simulation simulation(kRoomy, 256, 16);
  const auto& decoding = simulation.add({7}, 100);
  simulation.step();
  const auto& prefilling = simulation.add(counting(100, 500), 1);
  for (int i = 0; i < 10; ++i) simulation.step();
  EXPECT_EQ(decoding.tokens.size(), 12);
  EXPECT_EQ(prefilling.table.tokens, 150);
}

TEST(Scheduler, OnlyTheRightPartOfADraftIsCached) {
  Simulation simulation(kRoomy);
  auto& client = simulation.add(counting(100, 10), 20);
  client.guess = {0, 0, 7, 7};
  simulation.step();
  simulation.step();
  EXPECT_EQ(simulation.model.computed_tokens, 10 + 1 + 4);
  EXPECT_EQ(client.tokens.size(), 10 + 1 + 3);
  const PageCache::Match match = simulation.cache.match(counting(100, 10) + Tokens{0, 0, 0, 7, 7});
  EXPECT_EQ(match.partial_tokens, 13);
  EXPECT_EQ(match.pending_tokens, 0);
}

TEST(Scheduler, DraftsTakeNeitherPagesNorTheBudgetOfPrompts) {
  Simulation simulation({.capacity = 8, .retained = 8}, 256, 62);
  simulation.add(counting(100, 60), 20).guess = Tokens(10, 7);
  simulation.step();
  simulation.step();
  EXPECT_EQ(simulation.model.computed_tokens, kPageTokens);
  EXPECT_EQ(simulation.cache.available(), 7);

  const auto& prefilling = simulation.add(counting(1000, 100), 1);
  simulation.step();
  EXPECT_EQ(prefilling.table.tokens, 61);
}

TEST(Scheduler, AFullCachePreemptsTheYoungest) {
  Simulation simulation({.capacity = 2, .retained = 2});
  const auto& older = simulation.add(counting(1000, 60), 60);
  const auto& younger = simulation.add(counting(2000, 60), 60);
  for (int i = 0; i < 60; ++i) simulation.step();
  EXPECT_TRUE(older.done);
  EXPECT_EQ(younger.tokens.size(), 65);
  simulation.finish();
  EXPECT_EQ(younger.tokens.size(), 120);
}

TEST(Scheduler, ShortRequestsDoNotOvertakeALongOneForEver) {
  Simulation simulation({.capacity = 4, .retained = 4});
  simulation.add(counting(1000, 10), 5);
  const auto& large = simulation.add(counting(2000, 250), 1);
  for (int i = 0; i < 6; ++i) {
    simulation.add(counting(3000 + 10 * i, 10), 5);
    simulation.step();
  }
  EXPECT_TRUE(large.done);
}

}  // namespace
}  // namespace assay
