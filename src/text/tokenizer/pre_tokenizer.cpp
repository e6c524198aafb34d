#include "text/tokenizer/pre_tokenizer.h"

#include <algorithm>
#include <ranges>
#include <string>

#include "text/tokenizer/regex.h"
#include "text/tokenizer/steps.h"
#include "text/tokenizer/unicode.h"

namespace assay::tokenizing {
namespace {

using Step = PreTokenizer::Step;

constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// Each match becomes a piece, and so does the text between two matches.
Step isolate(Regex regex) {
  return [regex = std::move(regex)](Piece piece, const PieceSink& next) {
    const std::size_t size = piece.text.size();
    for (std::size_t done = 0; done < size;) {
      const auto [begin, end] = regex.find(piece.text, done).value_or(Regex::Match{size, size});
      if (done < begin) next(piece.slice(done, begin));
      if (begin < end) next(piece.slice(begin, end));
      done = end;
    }
  };
}

Step cut_before(std::string mark) {
  return [mark = std::move(mark)](Piece piece, const PieceSink& next) {
    for (std::size_t done = 0; done < piece.text.size();) {
      const std::size_t end = std::min(piece.text.find(mark, done + 1), piece.text.size());
      next(piece.slice(done, end));
      done = end;
    }
  };
}

enum class Pieces : bool { kFirst, kAll };

Step ensure_prefix(std::string prefix, Pieces pieces) {
  return [prefix = std::move(prefix), pieces](Piece piece, const PieceSink& next) {
    if (piece.text.starts_with(prefix) || (pieces == Pieces::kFirst && !piece.opens_input)) {
      next(piece);
    } else {
      next({prefix + std::string(piece.text), piece.opens_input});
    }
  };
}

Step read_split(const Field& step) {
  if (step["behavior"].text() != "Isolated") step["behavior"].unsupported("Isolated");
  const Field pattern = step["pattern"]["Regex"];
  if (pattern.is_null()) step["pattern"].unsupported("a Regex pattern");
  // `invert` swaps matches with the text between them, which isolates the same pieces.
  return isolate(oniguruma_regex(pattern.text(), pattern));
}

}  // namespace

PreTokenizer::PreTokenizer(const Field& stage) {
  for (const Field& step : steps_of(stage, "pretokenizers")) {
    if (byte_level_) step.reject("a step after ByteLevel is not supported");
    const std::string type = step["type"].text();
    if (type == "ByteLevel") {
      add_byte_level(step);
    } else if (type == "Metaspace") {
      add_metaspace(step);
    } else if (type == "Split") {
      steps_.push_back(read_split(step));
    } else if (type == "Digits") {
      const bool each = step["individual_digits"].flag_or(false);
      steps_.push_back(isolate(oniguruma_regex(each ? R"(\p{N})" : R"(\p{N}+)", step)));
    } else {
      step["type"].unsupported("ByteLevel, Digits, Metaspace and Split");
    }
  }
}

void PreTokenizer::add_byte_level(const Field& step) {
  byte_level_ = true;
  if (step["add_prefix_space"].flag_or(true)) steps_.push_back(ensure_prefix(" ", Pieces::kAll));
  if (step["use_regex"].flag_or(true)) steps_.push_back(isolate(oniguruma_regex(kGpt2Words, step)));
}

void PreTokenizer::add_metaspace(const Field& step) {
  const std::string mark = step["replacement"].nonempty_text();
  steps_.emplace_back([mark](Piece piece, const PieceSink& next) {
    next({replace_all(piece.text, " ", mark), piece.opens_input});
  });

  const std::string scheme =
      step["prepend_scheme"].text_or(step["add_prefix_space"].flag_or(true) ? "always" : "never");
  if (scheme == "always" || scheme == "first") {
    steps_.push_back(ensure_prefix(mark, scheme == "first" ? Pieces::kFirst : Pieces::kAll));
  } else if (scheme != "never") {
    step["prepend_scheme"].unsupported("always, first and never");
  }

  if (step["split"].flag_or(true)) steps_.push_back(cut_before(mark));
}

PieceSink PreTokenizer::feeding(PieceSink words) const {
  PieceSink sink = std::move(words);
  for (const Step& step : std::views::reverse(steps_)) {
    sink = [&step, next = std::move(sink)](Piece piece) { step(piece, next); };
  }
  return sink;
}

}  // namespace assay::tokenizing
