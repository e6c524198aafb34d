#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace assay {

/// Cuts streamed text before the first stop string, however the text is split into pieces.
class StopMatcher {
 public:
  /// No stop string may be empty.
  explicit StopMatcher(std::vector<std::string> stops);

  /// The text that is now safe to deliver. What may be the start of a stop string is held back.
  std::string push(std::string_view text);

  bool stopped() const;

  /// What was held back, once the text has ended without a stop.
  std::string finish();
};

}  // namespace assay
