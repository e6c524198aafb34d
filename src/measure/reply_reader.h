#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/field.h"
#include "measure/endpoint.h"
#include "measure/event_stream.h"
#include "measure/trace.h"

namespace assay {

/// Turns the bytes of one reply, and the times at which they came, into its trace.
class ReplyReader {
 public:
  /// For a reply's text, and for a body that is not a stream.
  static constexpr std::size_t kMostBytes = 16 << 20;

  /// `input_tokens` stands if the server reports none.
  ReplyReader(const Endpoint& endpoint, double sent, int input_tokens);

  /// Throws if the reply has failed, so that there is no use in reading on.
  void read(long status, std::string_view bytes, double now);

  /// `fault` is what broke the transfer off, if anything did. Call it once.
  Trace finish(long status, std::string_view fault, double now);

  /// Whether the server gave the number of output tokens.
  bool counted() const { return counted_tokens_ > 0; }

 private:
  bool is_streamed() const { return endpoint_.api != Endpoint::Api::kGenerate; }

  void read_event(std::string_view data, double now);
  void read_document(std::string_view text, double now);
  void read_chunk(const Field& event, double now);
  void read_generated(const Field& reply, double now);
  void read_finish_reason(const Field& reason, double now);
  void read_counts(const Field& input, const Field& output);

  void require_whole(long status, std::string_view fault, double now);
  void time_textless_tokens();

  const Endpoint& endpoint_;
  Trace trace_;
  EventStream events_;
  std::string body_;              ///< Of a stream, only the start.
  std::vector<double> textless_;  ///< When chunks came that may hold tokens without text.
  int counted_tokens_ = 0;
  std::optional<double> finished_;  ///< When a finish reason came.
  bool stopped_ = false;            ///< That reason was "stop".
  bool has_events_ = false;
  bool done_ = false;
};

/// The cause that a server gives in a body or an event, quoted.
std::string server_complaint(const Endpoint& endpoint, std::string_view body);

}  // namespace assay
