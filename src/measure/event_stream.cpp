#include "measure/event_stream.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/mapped_file.h"

namespace assay {

void EventStream::read(std::string_view bytes, const Visit& visit) {
  while (!bytes.empty()) {
    if (std::exchange(after_return_, false) && bytes.front() == '\n') bytes.remove_prefix(1);
    const auto end = std::ranges::find_if(bytes, [](char c) { return c == '\n' || c == '\r'; });
    line_.append(bytes.begin(), end);
    if (line_.size() + data_.size() > kMostBytes) {
      fail("an event is larger than {} MiB", kMostBytes >> 20);
    }
    if (end == bytes.end()) return;
    after_return_ = *end == '\r';
    bytes = {end + 1, bytes.end()};
    end_line(visit);
    line_.clear();
  }
}

void EventStream::end_line(const Visit& visit) {
  std::string_view line = line_;
  if (std::exchange(on_first_line_, false)) line = without_byte_order_mark(line);
  if (line.empty() && !data_.empty()) {
    data_.pop_back();
    visit(data_);
    data_.clear();
  } else if (line == "data" || line.starts_with("data:")) {
    line.remove_prefix(std::min<std::size_t>(line.starts_with("data: ") ? 6 : 5, line.size()));
    data_.append(line).push_back('\n');
  }
}

}  // namespace assay
