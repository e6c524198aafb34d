#pragma once

#include <numeric>
#include <vector>

#include "base/token.h"

namespace assay {

using Tokens = std::vector<Token>;

inline Tokens counting(Token first, int count) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

}  // namespace assay
