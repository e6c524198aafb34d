#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/field.h"
#include "base/token.h"
#include "text/tokenizer/vocabulary.h"

namespace assay::tokenizing {

/// Byte-pair encoding: a word starts as one token per byte or character, and neighbours merge in
/// order of rank, leftmost first.
class Bpe {
 public:
  Bpe(Vocabulary vocabulary, const Field& model, bool byte_level);

  const Vocabulary& vocabulary() const { return vocabulary_; }

  /// The working memory for one text. It appends to `tokens`, which nothing else may shorten.
  class Encoder {
   public:
    Encoder(const Bpe& bpe, std::size_t text_size, std::vector<Token>& tokens);

    void add_word(std::string_view word);

   private:
    /// A node of a linked list, with what it and its successor would merge to.
    struct Symbol {
      Token token;
      int previous;
      int next;
      const Merge* merge;
    };

    /// Where in the output an earlier word's tokens are.
    struct Seen {
      std::string word;
      std::size_t begin;
      std::size_t end;
    };

    void recall_or_encode(std::string_view word);
    void encode(std::string_view word);
    void start_symbols(std::string_view word);
    void merge_symbols();
    void offer_merge(int left);

    const Bpe& bpe_;
    std::vector<Token>& tokens_;
    std::vector<Seen> seen_;  ///< Direct-mapped by the word's hash.
    std::vector<Symbol> symbols_;
    std::vector<std::uint64_t> heap_;  ///< Rank in the high half, position in the low.
  };

 private:
  Vocabulary vocabulary_;
  bool byte_level_;
  bool ignore_merges_;
  bool fuse_unknown_;
  bool marks_start_words_;
  std::optional<Token> unknown_;
  std::array<std::optional<Token>, 256> byte_tokens_;
};

}  // namespace assay::tokenizing
