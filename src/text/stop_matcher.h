#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace assay {

/// Cuts streamed text before the first stop string, however the text is split into pieces. The
/// first is the one that ends first, and of several that end together, the longest.
class StopMatcher {
 public:
  /// No stop string may be empty.
  explicit StopMatcher(std::vector<std::string> stops);

  /// The text that is now safe to deliver. What may be the start of a stop string is held back.
  std::string push(std::string_view text);

  bool stopped() const;

  /// What was held back, once the text has ended without a stop.
  std::string finish();

 private:
  /// A Knuth-Morris-Pratt search for one stop string.
  struct Search {
    explicit Search(std::string text);
    void advance(char byte);

    std::string stop;
    std::vector<std::size_t> borders;  ///< Of each prefix: its longest proper prefix and suffix.
    std::size_t matched = 0;
  };

  std::string_view held() const;

  std::vector<Search> searches_;
  bool stopped_ = false;
};

}  // namespace assay
