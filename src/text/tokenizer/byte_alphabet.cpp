#include "text/tokenizer/byte_alphabet.h"

#include <fmt/format.h>

#include <array>
#include <charconv>

#include "text/tokenizer/unicode.h"

namespace assay::tokenizing {
namespace {

/// Visible Latin-1 characters stand for themselves; other bytes take U+0100 onwards, in order.
constexpr auto kCharacterOfByte = [] {
  std::array<char32_t, 256> characters{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < characters.size(); ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = visible ? byte : spare++;
  }
  return characters;
}();

constexpr auto kByteOfCharacter = [] {
  std::array<std::optional<char>, kCharacterOfByte[0xAD] + 1> bytes{};
  for (int byte = 0; byte < 256; ++byte) bytes[kCharacterOfByte[byte]] = static_cast<char>(byte);
  return bytes;
}();

}  // namespace

std::string spell_bytes(std::string_view bytes) {
  std::string spelling;
  for (const unsigned char byte : bytes) append_character(kCharacterOfByte[byte], spelling);
  return spelling;
}

std::optional<std::string> unspell_bytes(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const auto [code, size] = first_character(spelling);
    if (code >= kByteOfCharacter.size() || !kByteOfCharacter[code]) return std::nullopt;
    bytes += *kByteOfCharacter[code];
    spelling.remove_prefix(size);
  }
  return bytes;
}

std::string fallback_name(unsigned char byte) { return fmt::format("<0x{:02X}>", byte); }

std::optional<char> fallback_byte(std::string_view name) {
  if (name.size() != 6 || !name.starts_with("<0x") || !name.ends_with('>')) return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&name[3], &name[5], byte, 16).ptr != &name[5]) return std::nullopt;
  return static_cast<char>(byte);
}

}  // namespace assay::tokenizing
