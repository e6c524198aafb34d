#include "text/tokenizer/added_tokens.h"

#include <algorithm>
#include <span>

#include "text/tokenizer/unicode.h"

namespace assay::tokenizing {
namespace {

bool touches_word(std::string_view before, std::string_view after) {
  return (!before.empty() && is_word_character(last_character(before).code)) ||
         (!after.empty() && is_word_character(first_character(after).code));
}

/// Moves `begin` back over white space, but not past `limit`.
std::size_t widen_left(std::string_view text, std::size_t begin, std::size_t limit) {
  while (begin > limit) {
    const Character character = last_character(text.substr(0, begin));
    if (!is_space(character.code)) break;
    begin -= character.size;
  }
  return begin;
}

std::size_t widen_right(std::string_view text, std::size_t end) {
  while (end < text.size()) {
    const Character character = first_character(text.substr(end));
    if (!is_space(character.code)) break;
    end += character.size;
  }
  return end;
}

}  // namespace

AddedTokenMatcher::AddedTokenMatcher(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.content.empty(); });
  std::ranges::stable_sort(tokens_, {}, &AddedToken::content);
  for (const AddedToken& token : tokens_) {
    first_bytes_.set(static_cast<unsigned char>(token.content[0]));
  }
}

const AddedToken* AddedTokenMatcher::longest_at_start(std::string_view text) const {
  if (!first_bytes_[static_cast<unsigned char>(text[0])]) return nullptr;
  const AddedToken* longest = nullptr;
  std::span<const AddedToken> candidates = tokens_;
  for (std::size_t i = 0; i < text.size() && !candidates.empty(); ++i) {
    candidates = std::ranges::equal_range(
        candidates, static_cast<unsigned char>(text[i]), {},
        [i](const AddedToken& token) { return static_cast<unsigned char>(token.content[i]); });
    while (!candidates.empty() && candidates.front().content.size() == i + 1) {
      longest = &candidates.front();
      candidates = candidates.subspan(1);
    }
  }
  return longest;
}

void AddedTokenMatcher::split(Piece piece, std::vector<Token>& found, const PieceSink& rest) const {
  const std::string_view text = piece.text;
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size();) {
    const AddedToken* token = longest_at_start(text.substr(at));
    if (token == nullptr) {
      ++at;
      continue;
    }
    std::size_t begin = at;
    at += token->content.size();
    if (token->single_word && touches_word(text.substr(0, begin), text.substr(at))) continue;
    if (token->lstrip) begin = widen_left(text, begin, done);
    if (done < begin) rest(piece.slice(done, begin));
    found.push_back(token->id);
    done = token->rstrip ? widen_right(text, std::max(at, done)) : at;
  }
  if (done < text.size()) rest(piece.slice(done, text.size()));
}

}  // namespace assay::tokenizing
