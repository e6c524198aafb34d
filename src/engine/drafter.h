#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "base/token.h"

namespace assay {

/// Guesses how one request goes on from what it has already said or been told (prompt lookup).
///
/// Earlier occurrences of the last token vote for the token that followed them. A vote weighs more
/// the longer its context matches, if it resumes the passage that was last being copied, and the
/// better this request's votes have turned out. A guess takes bounded time whatever the text.
class Drafter {
 public:
  /// With the token before them, as many as share one pass over the weights.
  static constexpr int kLongestDraft = 11;

  explicit Drafter(int prompt_tokens) : prompt_tokens_(prompt_tokens) {}

  /// At most `most` tokens to follow `tokens`, which extend those of the last call. Each is likely
  /// enough to be worth `price`, its cost as a share of a token that is decoded plainly.
  std::vector<Token> draft(std::span<const Token> tokens, int most, double price);

 private:
  static constexpr int kNowhere = -1;

  struct Vote {
    int source;  ///< Where the token that it is for stands.
    double weight;
  };

  struct Guess {
    int source = kNowhere;
    double chance = 0;
  };

  void append(Token token);
  void learn(Token next);
  Guess guess(int cursor);
  void collect_votes(int cursor);
  int match_length(int source) const;

  int prompt_tokens_;
  std::vector<Token> text_;
  std::unordered_map<Token, int> latest_;  ///< The position of each token's last occurrence.
  std::vector<int> earlier_;               ///< For each position, of the occurrence before it.
  int cursor_ = kNowhere;                  ///< Where the last copy would go on.
  double log_trust_ = 0;
  std::vector<Vote> votes_;
};

}  // namespace assay
