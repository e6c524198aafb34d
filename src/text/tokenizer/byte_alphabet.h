#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace assay::tokenizing {

/// A byte-level vocabulary spells each byte as a visible character: a space is "Ġ".
std::string spell_bytes(std::string_view bytes);

/// The inverse; empty if some character stands for no byte.
std::optional<std::string> unspell_bytes(std::string_view spelling);

/// The name that a byte-fallback vocabulary gives to a byte, such as "<0x0A>".
std::string fallback_name(unsigned char byte);

/// The inverse; empty for any other token.
std::optional<char> fallback_byte(std::string_view name);

}  // namespace assay::tokenizing
