#include "text/detokenizer.h"

#include <string_view>
#include <utility>

#include "text/tokenizer/decoder.h"

namespace assay {
namespace {

constexpr std::string_view kReplacement = "\uFFFD";

/// The size of the character that `lead` starts, or 0 if it can start none.
std::size_t character_size(unsigned char lead) {
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  return lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
}

/// After four leads the range is narrower, to rule out overlong forms, surrogates and values past
/// U+10FFFF (table 3-7 of the Unicode Standard).
bool continues(std::string_view partial, unsigned char byte) {
  const int lowest = partial == "\xE0" ? 0xA0 : partial == "\xF0" ? 0x90 : 0x80;
  const int highest = partial == "\xED" ? 0x9F : partial == "\xF4" ? 0x8F : 0xBF;
  return lowest <= byte && byte <= highest;
}

}  // namespace

Detokenizer::Detokenizer(Tokenizer tokenizer, SpecialTokens special, bool continues_text)
    : tokenizer_(std::move(tokenizer)),
      special_(special),
      spaces_to_strip_(continues_text ? 0 : tokenizer_.decoder().stripped_spaces()) {}

std::string Detokenizer::push(Token token) {
  std::string text;
  if (special_ == SpecialTokens::kSkip && tokenizer_.is_special(token)) return text;
  for (const char byte : tokenizer_.bytes_of(token)) take(byte, text);
  return text;
}

void Detokenizer::take(unsigned char byte, std::string& text) {
  if (spaces_to_strip_ > 0 && byte == ' ') {
    --spaces_to_strip_;
    return;
  }
  spaces_to_strip_ = 0;

  if (!partial_.empty() && !continues(partial_, byte)) text += finish();
  partial_ += static_cast<char>(byte);
  const std::size_t size = character_size(partial_[0]);
  if (size == 0) {
    text += finish();
  } else if (size == partial_.size()) {
    text += std::exchange(partial_, {});
  }
}

std::string Detokenizer::finish() {
  if (partial_.empty()) return {};
  // A byte-level decoder replaces a broken character, and a byte-fallback one each of its bytes.
  const std::size_t count = tokenizer_.decoder().byte_fallback() ? partial_.size() : 1;
  partial_.clear();
  std::string text;
  for (std::size_t i = 0; i < count; ++i) text += kReplacement;
  return text;
}

std::string decode(const Tokenizer& tokenizer, std::span<const Token> tokens,
                   SpecialTokens special) {
  Detokenizer detokenizer(tokenizer, special, /*continues_text=*/false);
  std::string text;
  for (const Token token : tokens) text += detokenizer.push(token);
  text += detokenizer.finish();
  return text;
}

}  // namespace assay
