#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "engine/request.h"
#include "text/tokenizer.h"

// Fixed requests (engine_load.h) for a dataset. A seed gives the same ones on every machine.

namespace assay {

inline constexpr int kMaxDrawnLength = 1 << 24;

/// Draws a length in tokens, from 1 to kMaxDrawnLength.
using Lengths = std::function<int(std::mt19937_64&)>;

Lengths normal_lengths(double mean, double deviation);  ///< Rounded up.
Lengths uniform_lengths(int least, int most);           ///< Both included.

/// Prompts of random tokens. Refuses to make more of them than is practical to hold.
std::vector<Request> draw_requests(const Tokenizer& tokenizer, int count, const Lengths& input,
                                   const Lengths& output, std::uint64_t seed);

/// How the rows of a JSONL file of texts become requests.
struct RowRecipe {
  // A row's prompt is those of these three that are set, with spaces between them.
  std::optional<std::string> preamble;
  std::optional<std::string> prompt_key;
  std::optional<std::string> input_key;

  /// The output is as long as this key's text, or else is drawn.
  std::optional<std::string> output_key;
  Lengths output;

  std::optional<int> max_input_tokens;  ///< Longer rows are left out.
  std::optional<int> max_requests;
};

/// Refuses a malformed row with its line, and a file that gives no request.
std::vector<Request> requests_from_rows(const std::filesystem::path& path, const RowRecipe& recipe,
                                        const Tokenizer& tokenizer, std::uint64_t seed);

}  // namespace assay
