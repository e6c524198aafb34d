#include "text/tokenizer/decoder.h"

#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/steps.h"

namespace assay::tokenizing {

Decoder::Decoder(const Field& stage) {
  constexpr std::string_view kSupported =
      "ByteLevel alone, or Replace, ByteFallback, Fuse and Strip in that order";
  const std::vector<Field> steps = steps_of(stage, "decoders");
  if (steps.empty()) stage.unsupported(kSupported);

  auto step = steps.begin();
  const auto take = [&](std::string_view type) -> const Field* {
    return step != steps.end() && (*step)["type"].text() == type ? &*step++ : nullptr;
  };
  byte_level_ = take("ByteLevel") != nullptr;
  if (!byte_level_) {
    while (const Field* replace = take("Replace")) replacements_.push_back(read_replace(*replace));
    byte_fallback_ = take("ByteFallback") != nullptr;
    if (const Field* strip = take("Fuse") != nullptr ? take("Strip") : nullptr) {
      if ((*strip)["content"].text() != " ") (*strip)["content"].unsupported("a space");
      if ((*strip)["stop"].integer(0) != 0) (*strip)["stop"].unsupported("0");
      stripped_spaces_ = (*strip)["start"].integer(0);
    }
  }
  if (step != steps.end()) (*step)["type"].unsupported(kSupported);
}

std::string Decoder::bytes_of(std::string_view spelling) const {
  std::string bytes(spelling);
  if (byte_level_) return unspell_bytes(spelling).value_or(std::move(bytes));
  for (const Rewrite& replace : replacements_) bytes = replace(bytes);
  if (const auto byte = fallback_byte(bytes); byte && byte_fallback_) return {*byte};
  return bytes;
}

}  // namespace assay::tokenizing
