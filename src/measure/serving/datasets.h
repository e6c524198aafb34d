#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "measure/serving/query.h"
#include "text/tokenizer.h"

namespace assay::serving {

inline constexpr int kMostTokens = 10'000'000;

/// The prompts of a file. Reading needs no tokenizer, so a fault is found before a server is asked
/// for its model.
struct Dataset {
  struct Row {
    std::string prompt;
    std::optional<int> output_tokens;
    std::string reply;  ///< Its length stands in for an unset `output_tokens`.
  };

  /// The first two turns of each conversation, from a JSON array or from JSONL.
  static Dataset read_sharegpt(const std::filesystem::path& path, std::optional<int> output_tokens);

  /// JSONL with a `prompt` on each line, and `output_tokens` too unless that is given here.
  static Dataset read_custom(const std::filesystem::path& path, std::optional<int> output_tokens);

  /// The first `most` rows that are within the limits. Refuses if none is.
  std::vector<Query> queries(std::size_t most, const Tokenizer& tokenizer) const;

  std::string source;
  bool has_sharegpt_limits = false;
  std::vector<Row> rows;
};

/// Repeats queries, chosen at random, until there are `count`.
void oversample(std::vector<Query>& queries, std::size_t count, std::mt19937_64& random);

}  // namespace assay::serving
