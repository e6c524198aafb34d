#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/request.h"
#include "measure/statistics.h"
#include "text/tokenizer.h"

/// Grade-school arithmetic, asked and marked as LightLLM's test script does.
namespace assay::gsm8k {

struct Protocol {
  int shots = 5;
  int questions = 200;
  int max_new_tokens = 1024;
};

/// A whole number in its shortest decimal form, of any length.
using Number = std::string;

struct Question {
  std::string text;
  std::string prompt;  ///< The worked examples, and then `text`.
  Number label;
};

/// The file's first rows are the examples, and the next the questions. Every line is checked, and
/// a file with too few rows is refused.
std::vector<Question> read_questions(const std::filesystem::path& path, const Protocol& protocol);

const std::vector<std::string>& stop_strings();

/// Greedy, with no chat template. Refuses a prompt that does not fit in the context; a reply may
/// end early where the context does.
std::vector<Request> make_requests(std::span<const Question> questions, const Protocol& protocol,
                                   const Tokenizer& tokenizer, const Model::Limits& limits);

/// The number that a reply gives as its answer; unset if the reply is invalid. `reply` is UTF-8.
std::optional<Number> extract_answer(std::string_view reply);

/// `replies` are in the order of `questions`.
struct Marks {
  Marks(std::span<const Question> questions, std::span<const std::string> replies);

  Estimate accuracy() const;
  double invalid_share() const;

  std::vector<std::optional<Number>> answers;
  std::vector<bool> right;
};

}  // namespace assay::gsm8k
