#include "text/tokenizer.h"

#include "base/error.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/decoder.h"
#include "text/tokenizer/definition.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/post_processor.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/unicode.h"

namespace assay {

using namespace tokenizing;

namespace {

/// A text that is one long word takes tens of bytes of memory per byte.
constexpr std::size_t kMaxTextSize = 64 << 20;

/// What a token decodes to.
struct Meaning {
  std::string bytes;
  bool special = false;
};

std::vector<AddedToken> normalize_contents(std::vector<AddedToken> tokens,
                                           const Normalizer& normalizer) {
  for (AddedToken& token : tokens) {
    if (token.normalized) token.content = normalizer.apply(token.content);
  }
  return tokens;
}

AddedTokenMatcher matcher_for(std::vector<AddedToken> tokens, bool normalized) {
  std::erase_if(tokens, [&](const AddedToken& token) { return token.normalized != normalized; });
  return AddedTokenMatcher(std::move(tokens));
}

std::vector<Meaning> decode_all(const Vocabulary& vocabulary, const std::vector<AddedToken>& added,
                                const Decoder& decoder) {
  std::vector<Meaning> meanings;
  meanings.reserve(vocabulary.spellings().size() + added.size());
  for (const std::string& spelling : vocabulary.spellings()) {
    meanings.push_back({decoder.bytes_of(spelling)});
  }
  for (const AddedToken& token : added) {
    if (token.id >= std::ssize(meanings)) meanings.resize(token.id + 1);
    meanings[token.id] = {decoder.bytes_of(token.content), token.special};
  }
  return meanings;
}

}  // namespace

struct Tokenizer::Parts {
  explicit Parts(Definition definition)
      : normalizer(definition.stages["normalizer"]),
        added(normalize_contents(std::move(definition.added_tokens), normalizer)),
        raw_matcher(matcher_for(added, false)),
        normalized_matcher(matcher_for(added, true)),
        pre_tokenizer(definition.stages["pre_tokenizer"]),
        bpe(std::move(definition.vocabulary), definition.stages["model"],
            pre_tokenizer.byte_level()),
        decoder(definition.stages["decoder"]),
        meanings(decode_all(bpe.vocabulary(), added, decoder)),
        frame(read_post_processor(definition.post_processor, static_cast<int>(meanings.size()))),
        eos(definition.eos) {}

  Normalizer normalizer;
  std::vector<AddedToken> added;
  AddedTokenMatcher raw_matcher;
  AddedTokenMatcher normalized_matcher;
  PreTokenizer pre_tokenizer;
  Bpe bpe;
  Decoder decoder;
  std::vector<Meaning> meanings;
  Frame frame;
  std::optional<Token> eos;
};

Tokenizer Tokenizer::load(const std::filesystem::path& folder) {
  Tokenizer tokenizer;
  tokenizer.parts_ = std::make_shared<const Parts>(read_definition(folder));
  return tokenizer;
}

std::vector<Token> Tokenizer::encode(std::string_view text, AddSpecialTokens add_special) const {
  if (text.size() > kMaxTextSize) {
    refuse("a text of {} bytes is too long to tokenize at once; the limit is {} MiB", text.size(),
           kMaxTextSize >> 20);
  }
  if (const std::size_t valid = valid_utf8_size(text); valid < text.size()) {
    refuse("the text is not valid UTF-8 at byte {}; convert it to UTF-8", valid);
  }
  const Parts& parts = *parts_;
  const Frame frame = add_special == AddSpecialTokens::kYes ? parts.frame : Frame();

  std::vector<Token> tokens = frame.before;
  Bpe::Encoder encoder(parts.bpe, text.size(), tokens);
  const PieceSink plain_text =
      parts.pre_tokenizer.feeding([&](Piece word) { encoder.add_word(word.text); });
  parts.raw_matcher.split({text, true}, tokens, [&](Piece raw) {
    const std::string normalized = parts.normalizer.apply(raw.text);
    parts.normalized_matcher.split({normalized, raw.opens_input}, tokens, plain_text);
  });
  tokens.insert(tokens.end(), frame.after.begin(), frame.after.end());
  return tokens;
}

std::string_view Tokenizer::bytes_of(Token token) const {
  if (token < 0 || token >= size()) return {};
  return parts_->meanings[token].bytes;
}

bool Tokenizer::is_special(Token token) const {
  return token >= 0 && token < size() && parts_->meanings[token].special;
}

int Tokenizer::size() const { return static_cast<int>(parts_->meanings.size()); }

std::optional<Token> Tokenizer::eos() const { return parts_->eos; }

const Decoder& Tokenizer::decoder() const { return parts_->decoder; }

}  // namespace assay
