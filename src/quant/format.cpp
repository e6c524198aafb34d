#include "quant/format.h"

#include <fmt/format.h>

#include "base/arithmetic.h"
#include "quant/rotation.h"

namespace assay {
namespace {

std::string describe(const Coding& coding) {
  const auto [rows, columns] = coding.block;
  std::string text(name_of(coding.element));
  if (coding.block == kPerTensor) {
    text += "/tensor";
  } else if (rows != 1) {
    text += fmt::format("/{}x{}", rows, columns);
  } else if (coding.grouped()) {
    text += fmt::format("/{}", columns);
  }
  return coding.zero_points ? text + "+zero" : text;
}

}  // namespace

Format unquantized(Element data_type) {
  return {{data_type}, {data_type == Element::kBFloat16 ? Element::kBFloat16 : Element::kFloat32}};
}

std::size_t stored_columns(const Format& format, std::size_t columns) {
  return format.rotated ? round_up(columns, Rotation::kBlock) : columns;
}

std::size_t stored_bytes(const Format& format, std::size_t rows, std::size_t columns) {
  const Coding& weights = format.weights;
  columns = stored_columns(format, columns);
  std::size_t bytes = rows * divide_up(columns * bits_of(weights.element), 8);
  if (format.grids) bytes += rows * divide_up(columns, kGridColumns) * sizeof(Grid);
  if (weights.quantized()) {
    bytes += divide_up(rows, weights.block.rows) * divide_up(columns, weights.block.columns) *
             (unpacked_bytes(weights.scale) + (weights.zero_points ? 1 : 0));
  }
  return bytes;
}

std::string describe(const Format& format) {
  return fmt::format("{} x {}{}{}", describe(format.weights), describe(format.activations),
                     format.static_input ? ", static" : "", format.rotated ? ", rotated" : "");
}

}  // namespace assay
