#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/field.h"
#include "base/token.h"

namespace assay::tokenizing {

inline constexpr int kMaxVocabularySize = 1 << 21;

/// What two neighbouring tokens become. The lowest rank goes first.
struct Merge {
  std::uint32_t rank;
  Token result;
};

/// The tokens of a BPE model, as its file spells them, and its merges.
class Vocabulary {
 public:
  /// Indexed by id. An empty spelling leaves its id unused.
  explicit Vocabulary(std::vector<std::string> spellings);
  Vocabulary(Vocabulary&&) = default;  // Not copied: ids_ points into spellings_.

  const std::vector<std::string>& spellings() const { return spellings_; }

  std::optional<Token> find(std::string_view spelling) const {
    const auto found = ids_.find(spelling);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }

  void add_merge(Token left, Token right, Merge merge) { merges_[{left, right}] = merge; }

  const Merge* find_merge(Token left, Token right) const {
    const auto found = merges_.find({left, right});
    return found == merges_.end() ? nullptr : &found->second;
  }

 private:
  std::vector<std::string> spellings_;
  boost::unordered_flat_map<std::string_view, Token> ids_;
  boost::unordered_flat_map<std::pair<Token, Token>, Merge> merges_;
};

struct TokenizerFile {
  Field settings;  ///< All but `model.vocab` and `model.merges`.
  Vocabulary vocabulary;
};

TokenizerFile read_tokenizer_file(const std::filesystem::path& path);

}  // namespace assay::tokenizing
