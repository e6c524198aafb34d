#include "text/tokenizer/vocabulary.h"

#include <simdjson.h>

#include <array>

#include "base/error.h"
#include "base/mapped_file.h"

namespace assay::tokenizing {
namespace {

using simdjson::SUCCESS;
using Element = simdjson::dom::element;
using Lookup = simdjson::simdjson_result<Element>;

/// The document without its two large tables, which only simdjson reads fast enough.
std::string without_tables(Element value, bool is_model) {
  simdjson::dom::object object;
  if (value.get(object) != SUCCESS) return simdjson::minify(value);
  std::string text = "{";
  for (auto member = object.begin(); member != object.end(); ++member) {
    const std::string_view key = member.key();
    if (is_model && (key == "vocab" || key == "merges")) continue;
    text += fmt::format("{}{:?}:{}", text.size() > 1 ? "," : "", key,
                        key == "model" && !is_model ? without_tables(member.value(), true)
                                                    : simdjson::minify(member.value()));
  }
  return text + "}";
}

Vocabulary read_tokens(const Lookup& table, const Field& origin) {
  simdjson::dom::object entries;
  if (table.get(entries) != SUCCESS) origin.reject("expected an object of tokens and their ids");
  std::vector<std::string> spellings;
  spellings.reserve(entries.size());
  for (const auto [spelling, value] : entries) {
    std::uint64_t id = 0;
    if (value.get(id) != SUCCESS || id >= kMaxVocabularySize) {
      origin.reject(fmt::format("the id of '{:.80}' must be a whole number from 0 to {}", spelling,
                                kMaxVocabularySize - 1));
    }
    if (id >= spellings.size()) spellings.resize(id + 1);
    if (!spellings[id].empty()) {
      origin.reject(
          fmt::format("'{:.80}' and '{:.80}' share the id {}", spellings[id], spelling, id));
    }
    spellings[id] = spelling;
  }

  Vocabulary vocabulary(std::move(spellings));
  for (Token id = 0; const std::string& spelling : vocabulary.spellings()) {
    if (!spelling.empty() && vocabulary.find(spelling) != id) {
      origin.reject(fmt::format("'{:.80}' is listed twice", spelling));
    }
    ++id;
  }
  return vocabulary;
}

/// A merge is written "left right" or ["left", "right"].
std::optional<std::array<std::string_view, 2>> halves_of(Element merge) {
  if (std::string_view text; merge.get(text) == SUCCESS) {
    const std::size_t space = text.find(' ');
    if (space == std::string_view::npos || space != text.rfind(' ')) return std::nullopt;
    return {{text.substr(0, space), text.substr(space + 1)}};
  }
  simdjson::dom::array pair;
  std::array<std::string_view, 2> halves;
  const bool valid = merge.get(pair) == SUCCESS && pair.size() == 2 &&
                     pair.at(0).get(halves[0]) == SUCCESS && pair.at(1).get(halves[1]) == SUCCESS;
  return valid ? std::optional(halves) : std::nullopt;
}

void read_merges(const Lookup& table, const Field& origin, Vocabulary& vocabulary) {
  simdjson::dom::array merges;
  if (table.get(merges) != SUCCESS) origin.reject("expected a list of merges");
  std::uint32_t rank = 0;
  const auto id_of = [&](std::string_view spelling) {
    const std::optional<Token> id = vocabulary.find(spelling);
    if (!id)
      origin.reject(fmt::format("merge {} needs '{:.80}', which is no token", rank, spelling));
    return *id;
  };
  std::string joined;
  for (const Element merge : merges) {
    const auto halves = halves_of(merge);
    if (!halves) origin.reject(fmt::format("merge {} is not a pair of tokens", rank));
    const auto [left, right] = *halves;
    const Token result = id_of(joined.assign(left).append(right));
    vocabulary.add_merge(id_of(left), id_of(right), {rank, result});
    ++rank;
  }
}

}  // namespace

Vocabulary::Vocabulary(std::vector<std::string> spellings) : spellings_(std::move(spellings)) {
  ids_.reserve(spellings_.size());
  merges_.reserve(spellings_.size());
  for (Token id = 0; id < std::ssize(spellings_); ++id) {
    if (!spellings_[id].empty()) ids_.emplace(spellings_[id], id);
  }
}

TokenizerFile read_tokenizer_file(const std::filesystem::path& path) {
  const MappedFile file(path);
  simdjson::dom::parser parser;
  Element root;
  if (const auto error = parser.parse(simdjson::padded_string(file.text())).get(root)) {
    Field::parse(file.text(), path.string());  // Its refusal gives the line and column.
    refuse("{}: not valid JSON: {}", path.string(), simdjson::error_message(error));
  }

  Field settings = Field::parse(without_tables(root, false), path.string());
  const Field model = settings["model"];
  // The oldest files, such as GPT-2's, name no type.
  if (model["type"].text_or("BPE") != "BPE") model["type"].unsupported("BPE");
  Vocabulary vocabulary = read_tokens(root["model"]["vocab"], model["vocab"]);
  read_merges(root["model"]["merges"], model["merges"], vocabulary);
  return {std::move(settings), std::move(vocabulary)};
}

}  // namespace assay::tokenizing
