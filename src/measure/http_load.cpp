#include "measure/http_load.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <memory>
#include <utility>

#include "measure/reply_reader.h"
#include "measure/transfers.h"

namespace assay {

HttpLoad run_load(const Endpoint& endpoint, std::span<const TimedRequest> requests, int concurrency,
                  Progress& progress) {
  HttpLoad load{.traces = std::vector<Trace>(requests.size())};
  Transfers transfers(endpoint);
  const auto now = [start = std::chrono::steady_clock::now()] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };

  const auto send = [&](std::size_t index) {
    const TimedRequest& request = requests[index];
    const auto reader = std::make_shared<ReplyReader>(endpoint, now(), request.input_tokens);
    const auto receive = [&, reader](long status, std::string_view bytes) {
      reader->read(status, bytes, now());
    };
    const auto end = [&, reader, index](long status, std::string_view fault) {
      load.traces[index] = reader->finish(status, fault, now());
      if (!load.traces[index].failed() && !reader->counted()) load.uncounted.push_back(index);
      progress.advance();
    };
    transfers.start({&request.body, request.id, receive, end});
  };

  // One request starts in a turn, so that a burst does not delay the timing of replies.
  for (std::size_t next = 0; next < requests.size() || transfers.open() > 0;) {
    const bool may_send = next < requests.size() && std::cmp_less(transfers.open(), concurrency);
    const double wait = may_send ? requests[next].due - now() : INFINITY;
    if (wait <= 0) send(next++);
    transfers.poll(wait);
  }
  std::ranges::sort(load.uncounted);
  return load;
}

ListedModel first_listed_model(const Endpoint& models) {
  constexpr double kLongestWait = 30;
  const std::string where = "cannot list the models at " + models.shown_url();
  Endpoint endpoint = models;
  endpoint.timeout = std::min(endpoint.timeout, kLongestWait);

  std::string body;
  const auto receive = [&](long /*status*/, std::string_view bytes) {
    if (body.append(bytes).size() > ReplyReader::kMostBytes) fail("the reply is too large");
  };
  const auto end = [&](long status, std::string_view fault) {
    if (!fault.empty()) fail("{}: {}", where, fault);
    if (status != 200) fail("{}: HTTP {}: {}", where, status, server_complaint(endpoint, body));
  };
  Transfers transfers(endpoint);
  transfers.start({.receive = receive, .end = end});
  while (transfers.open() > 0) transfers.poll(INFINITY);

  try {
    const auto listed = Field::parse(body, "")["data"].items();
    if (listed.empty()) fail("{}: the server has none", where);
    const Field first = listed.front();
    const std::string id = first["id"].nonempty_text();
    return {id, first["root"].text_or(id.c_str())};
  } catch (const InputError&) {
    fail("{}: the reply is malformed: {}", where, endpoint.quote(body));
  }
}

}  // namespace assay
