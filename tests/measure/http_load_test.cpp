#include "measure/http_load.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <atomic>
#include <latch>

#include "measure/reply_reader.h"
#include "support/refusal.h"
#include "support/scripted_server.h"

namespace assay::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;
using Api = Endpoint::Api;
using Exchange = ScriptedServer::Exchange;
using Strings = std::vector<std::string>;

Strings events_in(const Strings& pieces) {
  EventStream stream;
  Strings events;
  for (const std::string& piece : pieces) {
    stream.read(piece, [&](std::string_view data) { events.emplace_back(data); });
  }
  return events;
}

RC_GTEST_PROP(EventStream, GivesTheSameEventsHoweverTheyAreWrittenAndSplit, ()) {
  const auto line = rc::gen::container<std::string>(rc::gen::element('a', ' ', ':', '\xc3'));
  const auto lines = rc::gen::nonEmpty(rc::gen::resize(4, rc::gen::container<Strings>(line)));
  const auto end = *rc::gen::element<std::string>("\n", "\r\n", "\r");
  const auto noise = rc::gen::element<std::string>("", ": data: ping" + end, "event: data" + end,
                                                   "id" + end, "database: 1" + end);
  std::string bytes = *rc::gen::element<std::string>("", "\xEF\xBB\xBF");
  Strings expected;
  for (const Strings& event : *rc::gen::container<std::vector<Strings>>(lines)) {
    expected.emplace_back();
    for (const std::string& data : event) {
      const bool spaced = data.starts_with(' ') || *rc::gen::arbitrary<bool>();
      bytes += fmt::format("{}data:{}{}{}", *noise, spaced ? " " : "", data, end);
      expected.back() += data + '\n';
    }
    expected.back().pop_back();
    bytes += end + *rc::gen::element<std::string>("", end);
  }
  bytes += "data: unfinished" + end;

  Strings pieces;
  for (std::size_t at = 0; at < bytes.size(); at += pieces.back().size()) {
    pieces.push_back(bytes.substr(at, *rc::gen::element(0, 1, 2, 7, 100)));
  }
  RC_ASSERT(events_in(pieces) == expected);
}

TEST(EventStream, LimitsTheSizeOfAnEvent) {
  const std::string half = "data: " + std::string(EventStream::kMostBytes / 2, 'x') + "\n";
  EXPECT_EQ(events_in({half, "\n", half, "\n"}).size(), 2);
  EXPECT_THAT([&] { events_in({half, half}); },
              ThrowsMessage<std::runtime_error>(HasSubstr("larger than 16 MiB")));
}

struct Piece {
  int milliseconds;
  std::string bytes;
};

/// The trace of a reply that came at these times, and ended after a second.
Trace replay(const Endpoint& endpoint, const std::vector<Piece>& pieces, long status = 200) {
  ReplyReader reader(endpoint, /*sent=*/0, /*input_tokens=*/3);
  try {
    for (const Piece& piece : pieces) reader.read(status, piece.bytes, piece.milliseconds / 1000.0);
  } catch (const std::runtime_error& error) {
    return reader.finish(status, error.what(), 1);
  }
  return reader.finish(status, "", 1);
}

const std::vector<Piece> kKnownChat{{10, delta_event(R"({"role":"assistant","content":""})")},
                                    {200, delta_event(R"({"content":"a"})")},
                                    {260, delta_event(R"({"content":"bcd"})")},
                                    {280, delta_event(R"({"content":"e"})")},
                                    {290, delta_event("{}")},
                                    {300, last_events(5)}};

TEST(Reply, GivesTheKnownFigures) {
  const std::vector<Piece> completion{
      {10, text_event("")},
      {200, text_event("a")},
      {260, text_event("bcd")},
      {280, text_event("e") + text_event("", R"("length")")},
      {300,
       event(R"({"choices":[{"text":""}],"usage":{"prompt_tokens":7,"completion_tokens":5}})")}};
  for (const Trace& trace : {replay({.api = Api::kChat}, kKnownChat), replay({}, completion)}) {
    ASSERT_EQ(trace.error, "");
    const LoadFigures figures(std::span(&trace, 1));
    EXPECT_EQ(trace.text, "abcde");
    EXPECT_EQ(figures.input_tokens, 7);
    EXPECT_EQ(figures.output_tokens, 5);
    EXPECT_NEAR(figures.ttft_ms.mean(), 200, 1e-9);
    EXPECT_NEAR(figures.tpot_ms.mean(), 20, 1e-9);
    EXPECT_NEAR(figures.end_to_end_ms.mean(), 280, 1e-9);
    EXPECT_THAT(figures.chunk_gaps_ms.sorted(),
                ElementsAre(DoubleNear(20, 1e-9), DoubleNear(60, 1e-9)));
  }
}

TEST(Reply, TimesChunksWithoutTextOnlyIfTokensAreUnaccountedFor) {
  const auto chunks = [](int tokens) {
    return replay({}, {{100, text_event("a")},
                       {200, text_event("")},
                       {300, text_event("é")},
                       {400, text_event("", R"("stop")") + last_events(tokens)}})
        .chunks;
  };
  EXPECT_THAT(chunks(2), ElementsAre(0.1, 0.3));
  EXPECT_THAT(chunks(4), ElementsAre(0.1, 0.2, 0.3, 0.4));
}

TEST(Reply, TimesReasoningAndKeepsItOutOfTheText) {
  const Trace trace =
      replay({.api = Api::kChat}, {{100, delta_event(R"({"reasoning_content":"h"})")},
                                   {200, delta_event(R"({"reasoning":"m"})")},
                                   {300, delta_event(R"({"content":"4"})")},
                                   {400, "data: [DONE]"}});
  EXPECT_EQ(trace.error, "");
  EXPECT_EQ(trace.text, "4");
  EXPECT_THAT(trace.chunks, ElementsAre(0.1, 0.2, 0.3));
  EXPECT_EQ(trace.output_tokens, 3);
  EXPECT_EQ(trace.input_tokens, 3);
}

TEST(Reply, MayBeEmptyIfTheModelStopsAtOnce) {
  const auto stop_after = [](int tokens, bool requires_tokens) {
    return replay({.requires_tokens = requires_tokens},
                  {{100, text_event("", R"("stop")")}, {200, last_events(tokens)}});
  };
  for (const Trace& trace : {stop_after(1, true), stop_after(0, false)}) {
    EXPECT_EQ(trace.error, "");
    EXPECT_THAT(trace.chunks, ElementsAre(0.1));
  }
  EXPECT_EQ(stop_after(0, true).error, "HTTP 200 with no tokens");
}

TEST(Reply, NamesTheCauseOfAFailure) {
  const auto error = [](const std::string& bytes, long status = 200) {
    return replay({}, {{100, bytes}}, status).error;
  };
  EXPECT_EQ(error(event("[DONE]")), "HTTP 200 with no tokens");
  EXPECT_EQ(error(text_event("", R"("length")") + last_events(0)), "HTTP 200 with no tokens");
  EXPECT_THAT(error(text_event("a")), HasSubstr("cut short"));
  EXPECT_THAT(error(text_event("a", R"("abort")") + last_events(1)), HasSubstr("'abort'"));
  EXPECT_EQ(error(text_event("a") + event(R"({"error":{"message":"no memory"}})") + last_events(1)),
            R"(the server reported an error: "no memory")");
  EXPECT_EQ(error(event("{oops")), R"(the reply is malformed: "{oops")");
  EXPECT_THAT(error(event(R"({"usage":{"completion_tokens":-1}})")), HasSubstr("malformed"));
  EXPECT_EQ(error("<html>\n"), R"(HTTP 200 without events: "<html>")");
  EXPECT_EQ(error(R"({"detail":"a\u001b[2J\nb"})", 422), R"(HTTP 422: "a\x1b[2J\nb")");
}

TEST(Reply, ReadsLightLlmsGenerate) {
  const Endpoint endpoint{.api = Api::kGenerate};
  const Trace trace = replay(endpoint, {{100, R"({"generated_text":["four"],"prompt_tokens":9,)"},
                                        {200, R"("count_output_tokens":2})"}});
  EXPECT_EQ(trace.text, "four");
  EXPECT_EQ(trace.input_tokens, 9);
  EXPECT_EQ(trace.output_tokens, 2);
  EXPECT_EQ(replay(endpoint, {{1, R"({"generated_text":[""],"finish_reason":"stop"})"}}).error, "");
  EXPECT_THAT(replay(endpoint, {{1, R"({"generated_text":[]})"}}).error, HasSubstr("malformed"));
}

TEST(Endpoint, ShowsNoSecret) {
  Endpoint endpoint{.url = "https://anna:pass%21word@example.org/v1?key=12345"};
  endpoint.add_header("Authorization", " Bearer sk-abcdef ");
  EXPECT_EQ(endpoint.shown_url(), "https://example.org/v1");
  EXPECT_EQ(endpoint.quote("sk-abcdef or pass!word?"), R"("********* or *********?")");
  EXPECT_THAT([&] { endpoint.add_header("X", "a\r\nY: b"); }, refused_with("line break"));
  EXPECT_THAT([&] { endpoint.add_header("X Y", "a"); }, refused_with("one word"));
  EXPECT_THAT([] { Endpoint{.url = "localhost:8000"}.shown_url(); }, refused_with("not a URL"));
}

// Over real sockets, only what a busy machine cannot change is checked.

HttpLoad post(const Endpoint& endpoint, const std::vector<TimedRequest>& requests,
              int concurrency = 1) {
  Progress progress("", requests.size(), "");
  return run_load(endpoint, requests, concurrency, progress);
}

TEST(HttpLoad, TimesAScriptedStream) {
  const ScriptedServer server([](const Exchange& exchange) {
    const auto start = std::chrono::steady_clock::now();
    exchange.reply(200);
    for (const Piece& piece : kKnownChat) {
      std::this_thread::sleep_until(start + 1ms * piece.milliseconds);
      exchange.write(piece.bytes);
    }
  });
  const HttpLoad load = post({server.url(), Api::kChat, {"X-Tenant: a"}},
                             {{.body = "{}", .due = 0.05, .id = "first"}});
  const Trace& trace = load.traces.front();
  ASSERT_EQ(trace.error, "");
  EXPECT_GE(trace.sent, 0.05);
  EXPECT_GE(trace.time_to_first_token(), 0.2);
  EXPECT_GE(trace.end_to_end(), 0.28);
  EXPECT_EQ(trace.chunks.size(), 3);
  EXPECT_EQ(trace.output_tokens, 5);
  EXPECT_THAT(load.uncounted, ElementsAre());
  EXPECT_THAT(server.requests().at(0).head,
              AllOf(HasSubstr("X-Tenant: a\r\n"), HasSubstr("X-Request-Id: first\r\n")));
}

TEST(HttpLoad, HoldsAThousandStreamsAtOnce) {
  constexpr int kStreams = 1000;
  std::latch all_open(kStreams);
  const ScriptedServer server([&](const Exchange& exchange) {
    exchange.reply(200, text_event("#"));
    all_open.arrive_and_wait();
    exchange.write(text_event(exchange.body) + event("[DONE]"));
  });
  std::vector<TimedRequest> requests(kStreams);
  for (int i = 0; i < kStreams; ++i) requests[i].body = std::to_string(i);
  const HttpLoad load = post({server.url()}, requests, kStreams);
  for (int i = 0; i < kStreams; ++i) ASSERT_EQ(load.traces[i].text, fmt::format("#{}", i));
  EXPECT_EQ(load.uncounted.size(), kStreams);
}

TEST(HttpLoad, KeepsToTheConcurrency) {
  std::latch first_three(3);
  std::atomic<int> seen = 0;
  const ScriptedServer server([&](const Exchange& exchange) {
    if (++seen <= 3) first_three.arrive_and_wait();
    exchange.reply(200, text_event("a") + last_events(1));
  });
  const std::vector<Trace> traces = post({server.url()}, std::vector<TimedRequest>(20), 3).traces;
  for (const Trace& trace : traces) {
    const auto is_open = [&](const Trace& it) {
      return it.sent <= trace.sent && trace.sent < it.ended;
    };
    EXPECT_EQ(trace.error, "");
    EXPECT_LE(std::ranges::count_if(traces, is_open), 3);
  }
}

TEST(HttpLoad, GoesOnAfterEachKindOfFailure) {
  const ScriptedServer elsewhere([](const Exchange& exchange) { exchange.reply(500); });
  const ScriptedServer server([&](const Exchange& exchange) {
    if (exchange.body == "move") exchange.reply(307, "", "Location: " + elsewhere.url() + "\r\n");
    if (exchange.body == "deny") exchange.reply(401, R"({"error":{"message":"not sk-abc"}})");
    if (exchange.body == "cut") exchange.reply(200, text_event("a"), "Content-Length: 999\r\n");
    if (exchange.body == "fine") exchange.reply(200, text_event("a") + last_events(1));
  });
  const HttpLoad load = post({.url = server.url(), .headers = {"Authorization: Bearer sk-abc"}},
                             {{"move"}, {"deny"}, {"cut"}, {"hang up"}, {"fine"}});
  EXPECT_THAT(load.traces[0].error, HasSubstr("HTTP 307"));
  EXPECT_EQ(elsewhere.requests().size(), 0);
  EXPECT_EQ(load.traces[1].error, R"(HTTP 401: "not ******")");
  EXPECT_THAT(load.traces[2].error, HasSubstr("cut short"));
  EXPECT_TRUE(load.traces[3].failed());
  EXPECT_EQ(load.traces[4].error, "");

  server.stop();
  EXPECT_THAT(post({server.url()}, {{}}).traces[0].error, HasSubstr("cannot connect"));
}

TEST(HttpLoad, GivesUpOnASilentServer) {
  const ScriptedServer server([](const Exchange& exchange) { exchange.await_hang_up(); });
  EXPECT_EQ(post({.url = server.url(), .timeout = 0.05}, {{}}).traces[0].error, "timed out");
}

TEST(HttpLoad, AsksForTheFirstModel) {
  const ScriptedServer server([](const Exchange& exchange) {
    if (!exchange.head.starts_with("GET /v1/models ")) return exchange.reply(404, "no route");
    exchange.reply(200, R"({"data":[{"id":"short","root":"org/long"},{"id":"other"}]})");
  });
  const ListedModel model = first_listed_model({server.url() + "/v1/models"});
  EXPECT_EQ(model.id, "short");
  EXPECT_EQ(model.root, "org/long");
  EXPECT_THAT(
      [&] { first_listed_model({fmt::format("http://me:secret@127.0.0.1:{}", server.port())}); },
      ThrowsMessage<std::runtime_error>(
          AllOf(HasSubstr(R"(HTTP 404: "no route")"), Not(HasSubstr("secret")))));
}

}  // namespace
}  // namespace assay::testing
