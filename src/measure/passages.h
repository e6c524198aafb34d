#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <vector>

#include "engine/preflight.h"
#include "engine/request.h"

namespace assay {

/// Tokens that a model reads from an empty context.
struct Passage {
  std::vector<Token> tokens;
  int first_scored = 1;  ///< The tokens before it are context alone.

  std::size_t scored() const { return tokens.size() - first_scored; }
};

std::size_t count_scored(const std::vector<Passage>& passages);

/// Refuses a passage that is too long for a model, or has a token that it lacks.
void require_fit(const std::vector<Passage>& passages, const Model::Limits& limits);

/// Keeps the first `most` scored tokens.
void truncate(std::vector<Passage>& passages, std::size_t most);

/// How a document is cut into passages. They do not overlap, and each starts as the tokenizer
/// starts a text, with its BOS if it has one.
struct Windows {
  int tokens = 512;
  int skipped = 0;  ///< Predictions at the start of each that are not scored.
};

/// Reads a text as one document, or JSONL (.jsonl, .ndjson, .json) as one a line. The whole file is
/// checked, but only as much is tokenized as gives `max_tokens` to score.
std::vector<Passage> read_passages(const std::filesystem::path& path, const Preflight& model,
                                   Windows windows, std::optional<int> max_tokens);

}  // namespace assay
