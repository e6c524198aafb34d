#pragma once

#include <bitset>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/pre_tokenizer.h"

namespace assay::tokenizing {

/// A string that always becomes one token, such as "<|im_end|>".
struct AddedToken {
  std::string content;
  Token id = 0;
  bool special = false;
  bool normalized = false;   ///< Found in the normalized text, not in the original.
  bool single_word = false;  ///< Not found next to a word character.
  bool lstrip = false;       ///< Swallows the white space before it.
  bool rstrip = false;       ///< Swallows the white space after it.
};

/// Finds added tokens: the leftmost, and of those the longest.
class AddedTokenMatcher {
 public:
  explicit AddedTokenMatcher(std::vector<AddedToken> tokens);

  /// Appends what it finds to `found`, and hands the text between to `rest`, in order.
  void split(Piece piece, std::vector<Token>& found, const PieceSink& rest) const;

 private:
  const AddedToken* longest_at_start(std::string_view text) const;

  std::vector<AddedToken> tokens_;  ///< Sorted by content.
  std::bitset<256> first_bytes_;
};

}  // namespace assay::tokenizing
