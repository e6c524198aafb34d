#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace assay {

/// Reads server-sent events as the HTML standard defines them, from bytes split in any way. Only
/// their data is kept.
class EventStream {
 public:
  /// For an event's data together with the line being read.
  static constexpr std::size_t kMostBytes = 16 << 20;

  using Visit = std::function<void(std::string_view data)>;

  /// Visits each event that `bytes` complete. Throws at one that is too large.
  void read(std::string_view bytes, const Visit& visit);

 private:
  void end_line(const Visit& visit);

  std::string line_;
  std::string data_;  ///< With a line feed after each line.
  bool after_return_ = false;
  bool on_first_line_ = true;
};

}  // namespace assay
