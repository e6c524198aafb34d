#pragma once

#include <cstddef>
#include <random>
#include <vector>

#include "text/tokenizer.h"

namespace assay {

/// Draws prompts evenly from a tokenizer's ordinary tokens, so that none holds a special one.
class RandomTokens {
 public:
  explicit RandomTokens(const Tokenizer& tokenizer) {
    for (Token token = 0; token < tokenizer.size(); ++token) {
      if (!tokenizer.is_special(token) && token != tokenizer.eos()) ordinary_.push_back(token);
    }
  }

  std::vector<Token> draw(std::size_t count, std::mt19937_64& random) const {
    std::vector<Token> tokens(count);
    for (Token& token : tokens) token = ordinary_[random() % ordinary_.size()];
    return tokens;
  }

 private:
  std::vector<Token> ordinary_;
};

}  // namespace assay
