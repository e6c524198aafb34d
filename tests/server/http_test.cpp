#include "server/http.h"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <semaphore>
#include <thread>

#include "server/http_client.h"
#include "support/refusal.h"

namespace assay::testing {
namespace {

using namespace std::chrono_literals;

/// Sends `count` pieces and reports its destruction. With a count of 0 it never has anything.
class Pieces final : public PendingResponse {
 public:
  Pieces(std::string piece, int count, Wake wake, std::counting_semaphore<>& destroyed)
      : piece_(std::move(piece)), left_(count), wake_(std::move(wake)), destroyed_(destroyed) {
    if (left_ > 0) wake_();
  }
  ~Pieces() override { destroyed_.release(); }

  HttpResponse next() override {
    if (--left_ > 0) wake_();
    return {.body = piece_, .continues = left_ > 0};
  }

  bool next_is_costly() const override { return left_ % 2 == 0; }

 private:
  std::string piece_;
  int left_;
  Wake wake_;
  std::counting_semaphore<>& destroyed_;
};

struct TestService final : HttpService {
  HttpAnswer answer(const HttpRequest& request, Wake wake) override {
    const auto pieces = [&](std::string piece, int count) {
      started.release();
      return std::make_unique<Pieces>(std::move(piece), count, wake, destroyed);
    };
    if (request.path == "/stream") return pieces("ab", 3);
    if (request.path == "/flood") return pieces(std::string(1 << 20, 'x'), 1 << 20);
    if (request.path == "/never") return pieces("", 0);
    if (request.path == "/throw") throw std::runtime_error("broken");
    if (request.path == "/slow") {
      started.release();
      resume.acquire();
    }
    return HttpResponse{.body = request.method + " " + request.path + " " + request.body};
  }

  HttpResponse error(int status, std::string_view message) const override {
    return {.status = status, .body = std::string(message)};
  }

  std::counting_semaphore<> started{0}, resume{0}, destroyed{0};
};

class Http : public ::testing::Test {
 protected:
  explicit Http(std::chrono::milliseconds patience = 75s)
      : server("127.0.0.1", 0, {.header_bytes = 1024, .body_bytes = 4096, .patience = patience}) {}
  ~Http() override { server.stop(); }

  bool response_is_destroyed() { return service.destroyed.try_acquire_for(20s); }

  TestService service;
  HttpServer server;
  HttpClient client{server.port()};
  std::jthread io{[this] { server.run(service); }};
};

class ImpatientHttp : public Http {
 protected:
  ImpatientHttp() : Http(300ms) {}
};

TEST_F(Http, KeepsAConnectionAcrossWholeAndStreamedResponses) {
  EXPECT_EQ(client.post("/a", "one").body, "POST /a one");
  const Reply streamed = client.get("/stream");
  EXPECT_EQ(streamed.body, "ababab");
  EXPECT_EQ(streamed.headers.at("Transfer-Encoding"), "chunked");
  EXPECT_EQ(client.get("/b").body, "GET /b ");
}

TEST_F(Http, AnswersPipelinedRequestsInOrder) {
  client.send("GET /stream HTTP/1.1\r\n\r\nGET /b HTTP/1.1\r\n\r\n");
  EXPECT_EQ(client.read().body, "ababab");
  EXPECT_EQ(client.read().body, "GET /b ");
}

TEST_F(Http, DecodesThePathAndDropsTheQuery) {
  EXPECT_EQ(client.get("/a%2Fb%20c%2f?x=%41").body, "GET /a/b c/ ");
  EXPECT_EQ(client.get("/%4z%-1%4").body, "GET /%4z%-1%4 ");
}

TEST_F(Http, ReadsAChunkedBody) {
  client.send(
      "POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n2\r\nyz\r\n0\r\n\r\n");
  EXPECT_EQ(client.read().body, "POST /a xyz");
}

TEST_F(Http, HeadGetsNoBody) {
  client.send("HEAD /a HTTP/1.1\r\n\r\n");
  EXPECT_EQ(client.read_head().headers.at("Content-Length"), "7");
  EXPECT_EQ(client.get("/b").body, "GET /b ");
}

TEST_F(Http, InvitesTheBodyOfAClientThatWaits) {
  client.send("POST /a HTTP/1.1\r\nExpect: 100-Continue\r\nContent-Length: 2\r\n\r\n");
  EXPECT_EQ(client.read().status, 100);
  client.send("hi");
  EXPECT_EQ(client.read().body, "POST /a hi");
}

TEST_F(Http, EndsAnOldClientsStreamByClosing) {
  client.send("GET /stream HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
  EXPECT_EQ(client.read_head().headers.at("Connection"), "close");
  EXPECT_EQ(client.read_until_closed(), "ababab");
}

TEST_F(Http, RefusesWhatIsMalformedOrTooLargeAndCarriesOn) {
  const std::pair<std::string, int> cases[] = {
      {"hello\r\n\r\n", 400},
      {"POST /a HTTP/1.1\r\nContent-Length: two\r\n\r\n", 400},
      {"GET /a HTTP/1.1\r\nCookie: " + std::string(2000, 'x') + "\r\n\r\n", 431},
      {"POST /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 4097\r\n\r\n", 413},
      {"POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1001\r\nx", 413},
      // Most clients read nothing until they have sent everything.
      {"POST /a HTTP/1.1\r\nContent-Length: 8388608\r\n\r\n" + std::string(8 << 20, 'x'), 413},
  };
  for (const auto& [request, status] : cases) {
    HttpClient other(server.port());
    other.send(request);
    EXPECT_EQ(other.read().status, status) << request.substr(0, 80);
    EXPECT_EQ(other.read_until_closed(), "");
  }
  EXPECT_EQ(client.post("/a", std::string(4096, 'x')).status, 200);
}

TEST_F(Http, AServiceThatThrowsCostsOneConnection) {
  HttpClient other(server.port());
  other.send_post("/throw", "x");
  EXPECT_EQ(other.read_until_closed(), "");
  EXPECT_EQ(client.get("/a").status, 200);
}

TEST_F(Http, SlowParsingStallsNobodyElse) {
  HttpClient slow(server.port());
  slow.send_post("/slow", "x");
  service.started.acquire();
  EXPECT_EQ(client.post("/stream", "x").body, "ababab");
  service.resume.release();
  EXPECT_EQ(slow.read().status, 200);
}

TEST_F(Http, NoticesAClientLeaveWhileThereIsNothingToSend) {
  for (const char* pipelined : {"", "GET /a HTTP/1.1\r\n\r\n"}) {
    {
      HttpClient other(server.port());
      other.send_post("/never", "x");
      service.started.acquire();
      other.send(pipelined);
    }
    EXPECT_TRUE(response_is_destroyed());
  }
}

TEST_F(Http, NoticesAClientLeaveDuringParsing) {
  HttpClient(server.port()).send_post("/never", "x");
  EXPECT_TRUE(response_is_destroyed());
}

TEST_F(Http, AStalledReaderStallsNobodyElse) {
  HttpClient stalled(server.port());
  stalled.send_post("/flood", "x");
  stalled.read_head();
  EXPECT_EQ(client.get("/stream").body, "ababab");
}

TEST_F(ImpatientHttp, DropsAStalledReader) {
  client.send_post("/flood", "x");
  EXPECT_TRUE(response_is_destroyed());
}

TEST_F(ImpatientHttp, DropsSilentClientsButNotOneThatWaitsForUs) {
  client.send_post("/slow", "x");
  HttpClient idle(server.port());
  HttpClient half_sent(server.port());
  half_sent.send("POST /a HTTP/1.1\r\nContent-Length: 2\r\n\r\nx");
  EXPECT_EQ(idle.read_until_closed(), "");
  EXPECT_EQ(half_sent.read_until_closed(), "");
  service.resume.release();
  EXPECT_EQ(client.read().status, 200);
}

TEST_F(Http, ASignalEndsRunAndEveryPendingResponse) {
  client.send_post("/never", "x");
  service.started.acquire();
  std::raise(SIGTERM);
  io.join();
  EXPECT_TRUE(service.destroyed.try_acquire());
}

TEST(HttpServer, AcceptsAgainAfterRunningOutOfDescriptors) {
  TestService service;
  HttpServer server("127.0.0.1", 0);
  HttpClient client(server.port());
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  rlimit none = usual;
  none.rlim_cur = 0;
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  const std::jthread io([&] { server.run(service); });
  std::this_thread::sleep_for(200ms);
  EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
  EXPECT_EQ(client.get("/a").status, 200);
  server.stop();
}

TEST(HttpServer, MayBeStoppedBeforeItRuns) {
  TestService service;
  HttpServer server("127.0.0.1", 0);
  server.stop();
  server.run(service);
  EXPECT_NO_THROW(HttpServer("127.0.0.1", server.port()));
}

TEST(HttpServer, RefusesAnAddressItCannotHave) {
  const HttpServer first("127.0.0.1", 0);
  EXPECT_THAT([&] { HttpServer("127.0.0.1", first.port()); },
              refused_with(std::to_string(first.port()), "in use", "--port"));
  EXPECT_THAT([] { HttpServer("127.0.0.1", 65536); }, refused_with("--port 65536"));
  EXPECT_THAT([] { HttpServer("", 0); }, refused_with("--host"));
}

}  // namespace
}  // namespace assay::testing
