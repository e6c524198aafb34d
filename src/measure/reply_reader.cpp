#include "measure/reply_reader.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

namespace assay {
namespace {

constexpr long kOk = 200;

Field first_of(const Field& field) {
  if (!field.is_array()) return field;
  return field.json().empty() ? Field(nullptr, "") : field.items().front();
}

bool has_content(const Field& field) {
  return field.is_text() ? !field.text().empty() : !field.json().empty();
}

/// Output of a chat that is no part of its text.
bool has_aside(const Field& delta) {
  return has_content(delta["reasoning_content"]) || has_content(delta["reasoning"]) ||
         has_content(delta["tool_calls"]);
}

}  // namespace

std::string server_complaint(const Endpoint& endpoint, std::string_view body) {
  try {
    const Field reply = Field::parse(body, "");
    const Field error = reply["error"].is_object() ? reply["error"] : reply;
    for (const char* key : {"message", "error", "detail"}) {
      if (error[key].is_text()) return endpoint.quote(error[key].text());
    }
    return endpoint.quote(json_text(reply.json()));
  } catch (const InputError&) {
    return endpoint.quote(std::string(body));
  }
}

ReplyReader::ReplyReader(const Endpoint& endpoint, double sent, int input_tokens)
    : endpoint_(endpoint), trace_{.sent = sent, .input_tokens = input_tokens} {}

void ReplyReader::read(long status, std::string_view bytes, double now) {
  if (!has_events_) body_ += bytes;
  if (status == kOk && is_streamed()) {
    events_.read(bytes, [this, now](std::string_view data) { read_event(data, now); });
  }
  if (std::max(body_.size(), trace_.text.size()) > kMostBytes) {
    fail("the reply is larger than {} MiB", kMostBytes >> 20);
  }
}

void ReplyReader::read_event(std::string_view data, double now) {
  if (done_ || data.empty()) return;
  has_events_ = true;
  done_ = data == "[DONE]";
  if (!done_) read_document(data, now);
}

void ReplyReader::read_document(std::string_view text, double now) try {
  const Field document = Field::parse(text, "");
  if (!document["error"].is_null() || document["object"].json() == "error") {
    fail("the server reported an error: {}", server_complaint(endpoint_, text));
  }
  is_streamed() ? read_chunk(document, now) : read_generated(document, now);
} catch (const InputError&) {
  fail("the reply is malformed: {}", endpoint_.quote(std::string(text)));
}

void ReplyReader::read_chunk(const Field& event, double now) {
  const Field usage = event["usage"];
  if (!usage.is_null()) read_counts(usage["prompt_tokens"], usage["completion_tokens"]);

  const Field choice = first_of(event["choices"]);
  const bool is_chat = endpoint_.api == Endpoint::Api::kChat;
  const Field text = is_chat ? choice["delta"]["content"] : choice["text"];
  if (has_content(text) || (is_chat && has_aside(choice["delta"]))) {
    trace_.text += text.text_or("");
    trace_.chunks.push_back(now);
  } else if (text.is_text() && usage.is_null() && !trace_.chunks.empty()) {
    textless_.push_back(now);
  }
  read_finish_reason(choice["finish_reason"], now);
}

void ReplyReader::read_generated(const Field& reply, double now) {
  trace_.text = first_of(reply["generated_text"]).text();
  if (!trace_.text.empty()) trace_.chunks.push_back(now);
  read_counts(reply["prompt_tokens"], first_of(reply["count_output_tokens"]));
  read_finish_reason(first_of(reply["finish_reason"]), now);
  done_ = true;
}

void ReplyReader::read_finish_reason(const Field& reason, double now) {
  if (!has_content(reason)) return;
  if (reason.text() == "abort" || reason.text() == "error") {
    fail("the server gave up: finish_reason is '{}'", reason.text());
  }
  finished_ = now;
  stopped_ = reason.text() == "stop";
}

void ReplyReader::read_counts(const Field& input, const Field& output) {
  if (!input.is_null() && input.integer(0) > 0) trace_.input_tokens = input.integer(0);
  if (!output.is_null()) counted_tokens_ = std::max(counted_tokens_, output.integer(0));
}

void ReplyReader::require_whole(long status, std::string_view fault, double now) {
  if (status != kOk && status != 0) {
    if (status / 100 == 3) fail("HTTP {}: redirects are not followed; give the final URL", status);
    fail("HTTP {}: {}", status, server_complaint(endpoint_, body_));
  }
  if (done_) return;
  if (!fault.empty()) fail("{}", fault);
  if (!is_streamed()) return read_document(body_, now);
  read(status, "\n\n", now);  // Some servers leave their last event open.
  if (!has_events_) fail("HTTP 200 without events: {}", server_complaint(endpoint_, body_));
  if (!done_ && !finished_) fail("the stream was cut short, with no finish_reason or [DONE]");
}

// A special token or part of a character has no text, and neither has a chunk that only ends the
// stream. So such chunks are timed if tokens are unaccounted for and they took time of their own.
void ReplyReader::time_textless_tokens() {
  constexpr double kShortestStep = 0.001;
  std::vector<double>& chunks = trace_.chunks;
  for (const double time : textless_) {
    if (std::ssize(chunks) >= counted_tokens_) return;
    const auto next = std::ranges::upper_bound(chunks, time);
    if (time - next[-1] >= kShortestStep) chunks.insert(next, time);
  }
}

Trace ReplyReader::finish(long status, std::string_view fault, double now) {
  trace_.ended = now;
  try {
    require_whole(status, fault, now);
    time_textless_tokens();
    trace_.output_tokens = counted() ? counted_tokens_ : static_cast<int>(trace_.chunks.size());
    if (trace_.output_tokens == 0 && (endpoint_.requires_tokens || !stopped_)) {
      fail("HTTP 200 with no tokens");
    }
    if (trace_.chunks.empty()) trace_.chunks.push_back(finished_.value_or(now));
  } catch (const std::runtime_error& error) {
    trace_.error = error.what();
  }
  return std::move(trace_);
}

}  // namespace assay
