#pragma once

#include <initializer_list>
#include <string_view>

#include "base/faults.h"
#include "base/field.h"
#include "checkpoint/layouts/quantization.h"

// What the families' configurations have in common.

namespace assay {

/// Bounds the time that matching takes.
inline constexpr std::size_t kMostPatterns = 1 << 14;

/// Codes of one byte each, or two FP4 codes in a byte.
Packing byte_packing(Element element);

/// The first of `keys` that is set, or else the first.
Field first_set(const Field& section, std::initializer_list<std::string_view> keys);

/// The one of `choices` that a text is, ignoring letter case. Null is the first.
std::string_view choice(const Field& field, std::initializer_list<std::string_view> choices);

/// Refuses a setting unless it is null, false or empty.
void require_unset(const Field& field, std::string_view what);

/// Refuses what GPTQModel can add to any of its layouts, and that changes the weights' meaning.
void refuse_extensions(const Field& section, Faults& faults);

/// From a number of bits: 4 or 8.
Element read_integer_type(const Field& bits);

/// From a group size, of which -1 means whole rows.
Block read_group(const Field& size);

/// From [rows, columns], or a text such as "128x128".
Block read_block(const Field& shape);

ModuleTest of_kind(Module::Kind kind);
ModuleTest named(std::string name);

/// A Python regular expression that matches the start of a name.
ModuleTest matching(std::string_view pattern, const Field& origin);

/// The rules of a writer that quantizes every layer, and does not say if it did the vocabulary too.
void quantize_layers(const Layout& layout, std::vector<Rule>& rules);

}  // namespace assay
