#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"

namespace assay {

/// A page of the key-value cache holds this many consecutive positions, for every layer.
inline constexpr int kPageTokens = 64;
using PageId = std::int32_t;

/// Consecutive new tokens of one sequence.
struct Segment {
  int position = 0;  ///< Of the first new token. Earlier positions are in the cache, or are written
                     ///< by another segment of the same batch.
  int tokens = 0;
  int outputs = 0;                ///< Logits are wanted for this many of the last tokens.
  std::span<const PageId> pages;  ///< Position p lives in pages[p / kPageTokens].
};

/// The work of one forward pass. `tokens` holds the segments' tokens one after another.
struct Batch {
  std::vector<Token> tokens;
  std::vector<Segment> segments;
};

}  // namespace assay
