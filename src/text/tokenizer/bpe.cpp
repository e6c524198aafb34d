#include "text/tokenizer/bpe.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/unicode.h"

namespace assay::tokenizing {
namespace {

constexpr int kNone = -1;
constexpr std::string_view kSpaceMark = "▁";

/// The length of the first word: the text up to a space mark that follows something else.
std::size_t marked_word_size(std::string_view text) {
  std::size_t marks = 0;
  while (text.substr(marks).starts_with(kSpaceMark)) marks += kSpaceMark.size();
  return std::min(text.find(kSpaceMark, marks), text.size());
}

/// Llama 2 hands over a whole text as one word. If no token spans two marked words, encoding them
/// one by one gives the same tokens and keeps the heap small.
bool marks_start_words(const Vocabulary& vocabulary) {
  return vocabulary.find(kSpaceMark) &&
         std::ranges::all_of(vocabulary.spellings(), [](const std::string& spelling) {
           return marked_word_size(spelling) == spelling.size();
         });
}

}  // namespace

Bpe::Bpe(Vocabulary vocabulary, const Field& model, bool byte_level)
    : vocabulary_(std::move(vocabulary)),
      byte_level_(byte_level),
      ignore_merges_(model["ignore_merges"].flag_or(false)),
      fuse_unknown_(model["fuse_unk"].flag_or(false)),
      marks_start_words_(!byte_level && !ignore_merges_ && marks_start_words(vocabulary_)) {
  if (model["dropout"].number_or(0) != 0) model["dropout"].unsupported("no dropout");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[affix].text_or("").empty()) model[affix].unsupported("an empty one");
  }
  if (const Field unknown = model["unk_token"]; !unknown.is_null()) {
    unknown_ = vocabulary_.find(unknown.text());
    if (!unknown_) unknown.reject("is not in the vocabulary");
  }

  const bool byte_fallback = model["byte_fallback"].flag_or(false);
  for (int byte = 0; byte < 256; ++byte) {
    if (byte_level) {
      byte_tokens_[byte] = vocabulary_.find(spell_bytes(std::string(1, static_cast<char>(byte))));
      if (byte_fallback && !byte_tokens_[byte]) {
        model["byte_fallback"].unsupported("it only without ByteLevel");
      }
    } else if (byte_fallback) {
      byte_tokens_[byte] = vocabulary_.find(fallback_name(byte));
    }
  }
}

Bpe::Encoder::Encoder(const Bpe& bpe, std::size_t text_size, std::vector<Token>& tokens)
    : bpe_(bpe),
      tokens_(tokens),
      seen_(std::bit_ceil(std::clamp<std::size_t>(text_size / 16, 1, 1 << 16))) {}

void Bpe::Encoder::add_word(std::string_view word) {
  while (!word.empty()) {
    const std::size_t size = bpe_.marks_start_words_ ? marked_word_size(word) : word.size();
    recall_or_encode(word.substr(0, size));
    word.remove_prefix(size);
  }
}

void Bpe::Encoder::recall_or_encode(std::string_view word) {
  Seen& seen = seen_[std::hash<std::string_view>()(word) & (seen_.size() - 1)];
  if (seen.word == word) {
    for (std::size_t i = seen.begin; i < seen.end; ++i) tokens_.push_back(tokens_[i]);
    return;
  }
  seen.word = word;
  seen.begin = tokens_.size();
  encode(word);
  seen.end = tokens_.size();
}

void Bpe::Encoder::encode(std::string_view word) {
  if (bpe_.ignore_merges_) {
    if (const auto whole = bpe_.vocabulary_.find(bpe_.byte_level_ ? spell_bytes(word) : word)) {
      tokens_.push_back(*whole);
      return;
    }
  }
  start_symbols(word);
  if (symbols_.empty()) return;
  merge_symbols();
  for (int i = 0; i != kNone; i = symbols_[i].next) tokens_.push_back(symbols_[i].token);
}

void Bpe::Encoder::start_symbols(std::string_view word) {
  symbols_.clear();
  const auto add = [&](Token token) {
    const int position = static_cast<int>(symbols_.size());
    symbols_.push_back({token, position - 1, position + 1, nullptr});
  };
  const auto byte_token = [&](unsigned char byte) { return bpe_.byte_tokens_[byte]; };

  // As in the tokenizers library, a character that has no token becomes the unknown token, written
  // after any fallback bytes that follow it, or is dropped if there is no such token.
  bool unknown_pending = false;
  const auto flush_unknown = [&] {
    if (std::exchange(unknown_pending, false)) add(*bpe_.unknown_);
  };
  while (!word.empty()) {
    const std::string_view unit = word.substr(0, bpe_.byte_level_ ? 1 : first_character(word).size);
    word.remove_prefix(unit.size());
    if (const auto token = bpe_.byte_level_ ? byte_token(unit[0]) : bpe_.vocabulary_.find(unit)) {
      flush_unknown();
      add(*token);
    } else if (std::ranges::all_of(unit, [&](char byte) { return byte_token(byte).has_value(); })) {
      for (const char byte : unit) add(*byte_token(byte));
    } else if (bpe_.unknown_) {
      if (!bpe_.fuse_unknown_) flush_unknown();
      unknown_pending = true;
    }
  }
  flush_unknown();
  if (!symbols_.empty()) symbols_.back().next = kNone;
}

void Bpe::Encoder::merge_symbols() {
  for (int i = 0; i < std::ssize(symbols_); ++i) offer_merge(i);
  while (!heap_.empty()) {
    std::ranges::pop_heap(heap_, std::greater());
    const std::uint64_t rank = heap_.back() >> 32;
    const int position = static_cast<int>(heap_.back() & UINT32_MAX);
    heap_.pop_back();

    Symbol& left = symbols_[position];
    if (left.merge == nullptr || left.merge->rank != rank) continue;  // Overtaken by another.
    Symbol& right = symbols_[left.next];
    left.token = left.merge->result;
    left.next = right.next;
    right.merge = nullptr;
    if (left.next != kNone) symbols_[left.next].previous = position;
    offer_merge(position);
    if (left.previous != kNone) offer_merge(left.previous);
  }
}

void Bpe::Encoder::offer_merge(int left) {
  Symbol& symbol = symbols_[left];
  symbol.merge = symbol.next == kNone
                     ? nullptr
                     : bpe_.vocabulary_.find_merge(symbol.token, symbols_[symbol.next].token);
  if (symbol.merge == nullptr) return;
  heap_.push_back((std::uint64_t{symbol.merge->rank} << 32) | left);
  std::ranges::push_heap(heap_, std::greater());
}

}  // namespace assay::tokenizing
