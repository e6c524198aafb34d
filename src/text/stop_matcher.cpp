#include "text/stop_matcher.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace assay {

StopMatcher::Search::Search(std::string text) : stop(std::move(text)), borders(stop.size() + 1) {
  if (stop.empty()) refuse("a stop string may not be empty");
  for (std::size_t i = 1; i < stop.size(); ++i) {
    advance(stop[i]);
    borders[i + 1] = matched;
  }
  matched = 0;
}

void StopMatcher::Search::advance(char byte) {
  while (matched > 0 && stop[matched] != byte) matched = borders[matched];
  if (stop[matched] == byte) ++matched;
}

StopMatcher::StopMatcher(std::vector<std::string> stops) {
  for (std::string& stop : stops) searches_.emplace_back(std::move(stop));
}

std::string StopMatcher::push(std::string_view text) {
  if (stopped_) return {};
  const std::string_view earlier = held();

  std::size_t read = 0;
  std::size_t found_size = 0;
  for (; read < text.size() && found_size == 0; ++read) {
    for (Search& search : searches_) {
      search.advance(text[read]);
      if (search.matched == search.stop.size()) found_size = std::max(found_size, search.matched);
    }
  }
  stopped_ = found_size > 0;

  const std::size_t safe_size = earlier.size() + read - (stopped_ ? found_size : held().size());
  std::string safe(earlier.substr(0, safe_size));
  safe += text.substr(0, safe_size - safe.size());
  return safe;
}

bool StopMatcher::stopped() const { return stopped_; }

std::string StopMatcher::finish() {
  if (stopped_) return {};
  std::string rest(held());
  for (Search& search : searches_) search.matched = 0;
  return rest;
}

// What is held back is the start of some stop string, so it needs no buffer.
std::string_view StopMatcher::held() const {
  if (searches_.empty()) return {};
  const Search& furthest = *std::ranges::max_element(searches_, {}, &Search::matched);
  return std::string_view(furthest.stop).substr(0, furthest.matched);
}

}  // namespace assay
