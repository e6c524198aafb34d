#include "measure/gsm8k.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/json_lines.h"
#include "base/regex.h"

namespace assay::gsm8k {
namespace {

Regex search_for(std::string_view pattern) {
  return {pattern, Regex::Mode::kSearch, Field(nullptr, ""), "cannot search a reply for a number"};
}

/// As Python reads a literal: digits of other scripts are refused, and so are leading zeros.
std::optional<Number> read_literal(std::string_view text, Regex::Match match) {
  const std::string_view literal = text.substr(match.begin, match.end - match.begin);
  const std::string_view digits = literal.substr(literal.starts_with('-') ? 1 : 0);
  if (digits.find_first_not_of('0') == digits.npos) return "0";
  if (digits.starts_with('0') || digits.find_first_not_of("0123456789") != digits.npos) return {};
  return Number(literal);
}

std::optional<Number> number_after_marker(std::string_view text) {
  // The class is Python's \s.
  static const Regex kMarked = search_for(R"(####[\t-\r\x1c-\x1f\x85\p{Z}]*+\K-?\d+)");
  const std::optional<Regex::Match> first = kMarked.find(text);
  return first ? read_literal(text, *first) : std::nullopt;
}

std::optional<Number> last_number(std::string_view text) {
  static const Regex kDigits = search_for(R"(\d+)");
  std::optional<Regex::Match> last;
  while (const auto next = kDigits.find(text, last ? last->end : 0)) last = next;
  return last ? read_literal(text, *last) : std::nullopt;
}

}  // namespace

std::vector<Question> read_questions(const std::filesystem::path& path, const Protocol& protocol) {
  std::string examples;
  std::vector<Question> questions;
  int rows = 0;
  read_json_lines(path, [&](const Field& row) {
    const std::string question = row["question"].nonempty_text();
    const std::string answer = row["answer"].text();
    std::optional<Number> label = extract_answer(answer);
    if (!label) row["answer"].reject("gives no number; end it with one, as in '#### 18'");
    const std::string asked = fmt::format("Question: {}\nAnswer:", question);
    if (rows++ < protocol.shots) {
      examples += fmt::format("{} {}\n\n", asked, answer);
    } else if (std::ssize(questions) < protocol.questions) {
      questions.push_back({question, examples + asked, *std::move(label)});
    }
  });
  if (std::ssize(questions) < protocol.questions) {
    refuse("{}: has {} rows, too few for {} examples and {} questions; ask for fewer",
           path.string(), rows, protocol.shots, protocol.questions);
  }
  return questions;
}

const std::vector<std::string>& stop_strings() {
  static const std::vector<std::string> kStops{"Question", "Assistant:", "<|separator|>",
                                               "Human:", "\n\nQuestion"};
  return kStops;
}

std::vector<Request> make_requests(std::span<const Question> questions, const Protocol& protocol,
                                   const Tokenizer& tokenizer, const Model::Limits& limits) {
  std::vector<Request> requests;
  requests.reserve(questions.size());
  for (const Question& question : questions) {
    std::vector<Token> prompt = tokenizer.encode(question.prompt, AddSpecialTokens::kYes);
    const int room = limits.context_length() - static_cast<int>(prompt.size());
    if (room < 1) {
      refuse(
          "question {} has {} tokens with its {} examples, but the context length is {}; ask for "
          "fewer examples",
          requests.size() + 1, prompt.size(), protocol.shots, limits.context_length());
    }
    requests.push_back({.prompt = std::move(prompt),
                        .sampling = {.temperature = 0},
                        .max_new_tokens = std::min(protocol.max_new_tokens, room),
                        .stop = stop_strings()});
    validate(requests.back(), limits, "--max_new_tokens");
  }
  return requests;
}

std::optional<Number> extract_answer(std::string_view reply) {
  std::string text(reply);
  std::erase(text, ',');
  const std::optional<Number> marked = number_after_marker(text);
  return marked ? marked : last_number(text);
}

Marks::Marks(std::span<const Question> questions, std::span<const std::string> replies) {
  for (std::size_t i = 0; i < questions.size(); ++i) {
    right.push_back(answers.emplace_back(extract_answer(replies[i])) == questions[i].label);
  }
}

Estimate Marks::accuracy() const {
  return proportion(std::ranges::count(right, true), right.size());
}

double Marks::invalid_share() const {
  return static_cast<double>(std::ranges::count(answers, std::optional<Number>())) / answers.size();
}

}  // namespace assay::gsm8k
