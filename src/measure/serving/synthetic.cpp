#include "measure/serving/synthetic.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <string_view>

#include "base/error.h"
#include "base/progress.h"
#include "text/utf8.h"

namespace assay::serving {
namespace {

struct Text {
  std::string bytes;
  int tokens = 0;
};

/// Prompts travel as text, and random tokens do not encode back to as many, so the writer corrects
/// its text until the length is right.
class RandomWriter {
 public:
  RandomWriter(const Tokenizer& tokenizer, std::mt19937_64& random)
      : tokenizer_(tokenizer), random_(random) {
    const auto is_control = [](unsigned char c) { return std::iscntrl(c) != 0; };
    for (Token token = 0; token < tokenizer.size(); ++token) {
      const std::string_view word = tokenizer.bytes_of(token);
      const bool is_text = !word.empty() && valid_utf8_size(word) == word.size() &&
                           std::ranges::none_of(word, is_control);
      if (is_text && !tokenizer.is_special(token)) words_.push_back(word);
    }
    if (words_.empty()) refuse("the tokenizer has no token that is text; choose another");
  }

  Text extend(const Text& start, int more_tokens) {
    constexpr int kMostTries = 64;
    const int target = start.tokens + more_tokens;
    Text text = start;
    std::vector<std::size_t> word_starts;
    for (int tries = 0; text.tokens != target && tries < kMostTries; ++tries) {
      for (int i = text.tokens; i < target; ++i) {
        word_starts.push_back(text.bytes.size());
        text.bytes += words_[random_() % words_.size()];
      }
      for (int i = target; i < text.tokens && !word_starts.empty(); ++i) {
        text.bytes.resize(word_starts.back());
        word_starts.pop_back();
      }
      text.tokens = std::ssize(tokenizer_.encode(text.bytes, AddSpecialTokens::kNo));
    }
    return text;
  }

 private:
  const Tokenizer& tokenizer_;
  std::mt19937_64& random_;
  std::vector<std::string_view> words_;
};

int draw_length(int middle, double ratio, std::mt19937_64& random) {
  const int low = std::max(1, static_cast<int>(std::floor(middle * (1 - ratio))));
  const int high = std::max(1, static_cast<int>(std::ceil(middle * (1 + ratio))));
  return std::uniform_int_distribution(low, high)(random);
}

}  // namespace

int added_tokens(const Tokenizer& tokenizer) {
  return std::ssize(tokenizer.encode("", AddSpecialTokens::kYes));
}

std::vector<Query> synthetic_queries(const SyntheticShape& shape, std::size_t count,
                                     const Tokenizer& tokenizer, std::mt19937_64& random) {
  RandomWriter writer(tokenizer, random);
  std::vector<Text> prefixes(shape.prefixes);
  for (Text& prefix : prefixes) prefix = writer.extend({}, shape.prefix_length);

  const int added = added_tokens(tokenizer);
  const bool prefix_alone = shape.input_length == 0 && shape.prefix_length > 0;
  Progress progress("writing", count, "prompts");
  std::vector<Query> queries(count);
  for (std::size_t i = 0; i < count; ++i) {
    const int length =
        prefix_alone ? 0 : draw_length(shape.input_length, shape.input_ratio, random);
    Text prompt = writer.extend(prefixes[i % prefixes.size()], length);
    queries[i] = {std::move(prompt.bytes), prompt.tokens + added,
                  draw_length(shape.output_length, shape.output_ratio, random)};
    progress.advance();
  }
  return queries;
}

}  // namespace assay::serving
