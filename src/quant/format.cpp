#include "quant/format.h"

#include <fmt/format.h>

#include "base/arithmetic.h"
#include "quant/rotation.h"

namespace assay {

Format unquantized(Element stored) {
  return {stored, stored == Element::kBFloat16 ? Element::kBFloat16 : Element::kFloat32};
}

std::size_t stored_columns(Format format, std::size_t columns) {
  if (format.rotated) return round_up(columns, Rotation::kBlock);
  return format.weights == Element::kInt4 ? round_up(columns, kGroup) : columns;
}

std::size_t stored_bytes(Format format, std::size_t rows, std::size_t columns) {
  columns = stored_columns(format, columns);
  std::size_t row_bytes = columns * bits_of(format.weights) / 8;
  if (is_integer(format.weights)) row_bytes += sizeof(float);
  if (format.weights == Element::kInt4) row_bytes += columns / kGroup * sizeof(Grid);
  return rows * row_bytes;
}

std::string describe(Format format) {
  return fmt::format("{} x {}{}", name_of(format.weights), name_of(format.activations),
                     format.rotated ? ", rotated" : "");
}

}  // namespace assay
