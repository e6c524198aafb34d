#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "quant/element.h"

namespace assay {

/// How a matrix product stores its numbers. Kernels are chosen by format, never by a method's name.
///
/// Integer weights have one float32 scale per row, and integer activations one per token, so a
/// whole dot product stays in int32 and its value cannot depend on the order of its terms.
///   int8: weight = scale * value, with value in [-127, 127].
///   int4: weight = scale * (base + step * value - 128), with value in [0, 15] and a Grid for each
///         kGroup values. The bracket is an int8, so both widths run on the same instructions.
struct Format {
  Element weights;
  Element activations;
  /// Weights and activations both pass through a Rotation, which is what makes one scale enough.
  bool rotated = false;

  bool operator==(const Format&) const = default;
};

inline constexpr std::size_t kGroup = 32;

/// Sixteen evenly spaced levels among the 256 of a byte: base + 15 * step <= 255.
struct Grid {
  std::uint8_t step;
  std::uint8_t base;
};

inline bool is_integer(Element element) {
  return element == Element::kInt8 || element == Element::kInt4;
}

/// The format that leaves a checkpoint's floating-point weights as they are.
Format unquantized(Element stored);

/// A rotation pads rows to whole blocks.
std::size_t stored_columns(Format format, std::size_t columns);

/// Values, scales and grids together.
std::size_t stored_bytes(Format format, std::size_t rows, std::size_t columns);

std::string describe(Format format);

}  // namespace assay
