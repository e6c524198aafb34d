#pragma once

#include <cstddef>
#include <random>
#include <vector>

#include "measure/serving/query.h"
#include "text/tokenizer.h"

namespace assay::serving {

/// Prompts of random text. Lengths are in tokens.
struct SyntheticShape {
  int prefixes = 1;  ///< The prompts take turns at starting with each.
  int prefix_length = 0;
  int input_length = 0;  ///< After the prefix, and without the tokenizer's own additions.
  int output_length = 0;
  /// A length L is drawn evenly from L * (1 - ratio) to L * (1 + ratio), and is at least 1.
  double input_ratio = 0;
  double output_ratio = 0;
};

/// How many tokens, such as BOS, the tokenizer adds to a prompt.
int added_tokens(const Tokenizer& tokenizer);

std::vector<Query> synthetic_queries(const SyntheticShape& shape, std::size_t count,
                                     const Tokenizer& tokenizer, std::mt19937_64& random);

}  // namespace assay::serving
