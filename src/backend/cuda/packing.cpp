#include "backend/cuda/packing.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/cuda/formats.h"
#include "base/arithmetic.h"

namespace assay::cuda {
namespace {

using Word = std::uint32_t;

/// Puts the codes of a register's operands into the low bits of their places.
template <int kOperandBits, int kCodeBits>
Word spread(const std::byte* codes) {
  Word word = 0;
  if constexpr (kOperandBits == 16 && kCodeBits < 16) {
    word = std::to_integer<Word>(codes[0]) | std::to_integer<Word>(codes[1]) << 16;
  } else {
    std::memcpy(&word, codes, sizeof word);
  }
  return word & (kCodeBits == 4 ? 0x0F0F0F0F : 0xFFFFFFFF);
}

/// Adds one row to the words of the four threads that hold it, which start as zeros.
template <int kOperandBits, int kCodeBits>
void add_row(std::span<const std::byte> row, Word flip, int first_thread, int half,
             std::size_t block_bytes, std::byte* data) {
  constexpr int kExpansion = kOperandBits / kCodeBits;
  constexpr int kShrink = kOperandBits == 16 && kCodeBits < 16 ? 2 : 1;  // Operands to source.
  for (std::size_t start = 0; start < row.size(); start += kBlockBytes / kShrink) {
    for (int thread = first_thread; thread < first_thread + 4; ++thread) {
#pragma GCC unroll 8
      for (int i = 0; i < kThreadRegisters / 2; ++i) {
        const int index = 2 * i + half;
        std::byte* to = data + BlockLayout::word_offset(thread, index / kExpansion);
        const std::byte* codes = &row[start + register_byte(thread, index) / kShrink];
        Word word = 0;
        std::memcpy(&word, to, sizeof word);
        word |= (spread<kOperandBits, kCodeBits>(codes) ^ flip) << index % kExpansion * kCodeBits;
        std::memcpy(to, &word, sizeof word);
      }
    }
    data += block_bytes;
  }
}

}  // namespace

Packer::Packer(std::span<const LinearSpec::Part> parts, bool paired, const BlockLayout& layout)
    : parts_(parts),
      paired_(paired),
      layout_(layout),
      blocks_(count_blocks(layout, parts[0].matrix.format, parts[0].matrix.columns)) {
  for (const LinearSpec::Part& part : parts.first(paired ? 1 : parts.size())) {
    outputs_ += part.matrix.rows;
  }
}

std::size_t Packer::panels() const {
  return round_up(divide_up(outputs_ * (paired_ ? 2 : 1), kPanelRows), 2);
}

Packer::Source Packer::source(std::size_t row) const {
  if (paired_) return row / 2 < outputs_ ? Source{&parts_[row % 2], row / 2} : Source();
  for (const LinearSpec::Part& part : parts_) {
    if (row < part.matrix.rows) return {&part, row};
    row -= part.matrix.rows;
  }
  return {};
}

void Packer::pack(std::size_t panel, std::span<std::byte> data, float* scales, float* bias) const {
  std::ranges::fill(data, std::byte());
  for (int thread = 0; thread < kPanelThreads; thread += 4) {
    for (const int half : {0, 1}) {
      const int row = panel_row(thread, half);
      scales[row] = bias[row] = 0;
      const Source from = source(panel * kPanelRows + row);
      if (!from.part) continue;
      pack_codes(from, thread, half, data.data());
      scales[row] = pack_lines(from, thread, half, data.data());
      if (!from.part->bias.empty()) bias[row] = from.part->bias[from.row];
    }
  }
}

void Packer::pack_codes(const Source& source, int thread, int half, std::byte* data) const {
  std::vector<std::byte> row(std::from_range, source.part->matrix.row(source.row));
  row.resize(blocks_ * layout_.columns() * unpacked_bytes(layout_.codes));
  const bool wide = bits_of(layout_.operand) == 16;
  const Word flip = layout_.codes != Element::kInt4 ? 0 : wide ? 0x00080008 : 0x08080808;
  auto* add = add_row<8, 8>;
  if (layout_.expansion() == 2) add = wide ? add_row<16, 8> : add_row<8, 4>;
  if (layout_.expansion() == 4) add = add_row<16, 4>;
  add(row, flip, thread, half, layout_.bytes(), data);
}

/// Returns the scale that the row's sum still needs.
float Packer::pack_lines(const Source& source, int thread, int half, std::byte* data) const {
  const Matrix& matrix = source.part->matrix;
  const Format& format = matrix.format;
  if (!format.weights.quantized()) return 1;
  const std::size_t first = matrix.first_block(source.row);
  const std::span scales = std::span(matrix.scales).subspan(first, matrix.blocks_in_row());
  const std::size_t columns = stored_columns(format, matrix.columns);
  const bool grouped = format.weights.grouped();

  // A power of two stays outside the groups' scales, so that float16 can hold the rest.
  const float largest = std::ranges::max(scales, {}, [](float it) { return std::abs(it); });
  int exponent = 0;
  std::frexp(largest, &exponent);
  const float outside = grouped ? std::ldexp(1.0F, exponent - 1) : scales[0];

  const bool whole_words = layout_.operand == Element::kFloat8;
  const int lines = whole_words ? layout_.scale_lines / 2 : layout_.scale_lines;
  for (std::size_t i = 0; i < blocks_ * lines; ++i) {
    const std::size_t column = std::min(i * layout_.columns() / lines, columns - 1);
    const std::size_t group = column / format.weights.block.columns;
    const auto place = [&](int line) {
      return data + i / lines * layout_.bytes() + layout_.line_offset(thread, line);
    };
    const int line = static_cast<int>(i % lines);
    const float scale = grouped ? scales[group] / outside : 1;
    if (format.grids) {
      const Grid& grid = matrix.grids[(source.row * columns + column) / kGridColumns];
      std::memcpy(place(line) + 2 * half, &grid, sizeof grid);
    } else if (whole_words) {
      std::memcpy(place(half), &scale, sizeof scale);
    } else {
      narrow(layout_.operand, {&scale, 1}, place(line) + 2 * half);
    }
    if (layout_.zero_lines == 0) continue;
    const float zero = matrix.zero_points[first + group];
    narrow(layout_.operand, {&zero, 1}, place(lines + line) + 2 * half);
  }
  return outside * matrix.outer_scale;
}

}  // namespace assay::cuda
