#pragma once

#include <cstddef>
#include <functional>
#include <string_view>
#include <vector>

#include "base/field.h"

namespace assay::tokenizing {

/// Text on its way to becoming tokens. It is never empty.
struct Piece {
  std::string_view text;
  bool opens_input;

  Piece slice(std::size_t begin, std::size_t end) const {
    return {text.substr(begin, end - begin), opens_input && begin == 0};
  }
};

/// A piece is valid during the call only.
using PieceSink = std::function<void(Piece)>;

/// Cuts text into words, which no token spans.
class PreTokenizer {
 public:
  using Step = std::function<void(Piece, const PieceSink&)>;

  explicit PreTokenizer(const Field& stage);

  /// A sink that takes text and hands its words to `words`.
  PieceSink feeding(PieceSink words) const;

  /// Whether words are to be read as bytes. They are handed on as they are, not respelled.
  bool byte_level() const { return byte_level_; }

 private:
  void add_byte_level(const Field& step);
  void add_metaspace(const Field& step);

  std::vector<Step> steps_;
  bool byte_level_ = false;
};

}  // namespace assay::tokenizing
