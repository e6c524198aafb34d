#include "backend/cpu/packed_matrix.h"

#include <algorithm>
#include <cstring>

#include "quant/quantize.h"

namespace assay::cpu {
namespace {

/// One output's place in a panel.
struct Lane {
  std::byte* panel;
  std::size_t index;
  std::size_t width;
};

/// Spreads a row over the panel, one Unit to each step, with the bits of `flip` inverted.
template <class Unit>
void pack_units(std::span<const std::byte> row, Unit flip, Lane lane) {
  Unit* destination = reinterpret_cast<Unit*>(lane.panel) + lane.index;
  Unit unit = 0;
  for (; row.size() >= sizeof unit; row = row.subspan(sizeof unit), destination += lane.width) {
    std::memcpy(&unit, row.data(), sizeof unit);
    *destination = unit ^ flip;
  }
  if (row.empty()) return;
  unit = 0;
  std::memcpy(&unit, row.data(), row.size());
  *destination = unit ^ flip;
}

void pack_int4(std::span<const std::int8_t> levels, const Grid* grids, Lane lane) {
  const std::size_t lanes = lane.width / 2;
  std::byte* next = lane.panel;
  for (std::size_t group = 0; group < levels.size() / kGroup; ++group) {
    reinterpret_cast<Grid*>(next)[lane.index % lanes * 2 + lane.index / lanes] = grids[group];
    next += lane.width * sizeof(Grid);
    for (std::size_t column = 0; column < kGroup; column += 2 * sizeof(Word)) {
      Word words[2];
      std::memcpy(words, &levels[group * kGroup + column], sizeof words);
      reinterpret_cast<Word*>(next)[lane.index] = words[0] | words[1] << 4;
      next += lane.width * sizeof(Word);
    }
  }
}

void pack_row(const Matrix& matrix, std::size_t row, Lane lane) {
  const std::size_t columns = stored_columns(matrix.format, matrix.columns);
  const auto integers = [&] { return std::span(matrix.integers).subspan(row * columns, columns); };
  const auto floats = [&] {
    const std::size_t row_bytes = matrix.floats.size() / matrix.rows;
    return matrix.floats.subspan(row * row_bytes, row_bytes);
  };
  switch (matrix.format.weights) {
    case Element::kInt4:
      return pack_int4(integers(), &matrix.grids[row * columns / kGroup], lane);
    case Element::kInt8:
      return pack_units<Word>(std::as_bytes(integers()), kStoredZeros, lane);
    case Element::kFloat16:
      return pack_units<std::uint16_t>(floats(), 0, lane);
    case Element::kBFloat16:
    case Element::kFloat32:
      return pack_units<Word>(floats(), 0, lane);
  }
}

template <class Unit>
void unpack_units(const std::byte* panel, std::size_t lane, Unit flip, std::span<std::byte> row) {
  const std::size_t width = tile_shape().panel_width;
  for (std::size_t step = 0; step < row.size() / sizeof(Unit); ++step) {
    const Unit unit = reinterpret_cast<const Unit*>(panel)[step * width + lane] ^ flip;
    std::memcpy(&row[step * sizeof unit], &unit, sizeof unit);
  }
}

std::size_t padded_columns(const PackedMatrix& matrix) {
  return matrix.chunks * kChunkBytes * 8 / bits_of(matrix.format.activations);
}

}  // namespace

PackedMatrix pack(const Matrix& matrix, std::span<const float> bias, Arena& arena,
                  WorkerPool& pool) {
  const Format format = matrix.format;
  const std::size_t width = tile_shape().panel_width;
  const std::size_t panel_count = divide_up(matrix.rows, width);

  PackedMatrix packed{.format = format, .rows = matrix.rows};
  packed.chunks = chunks_for(format.activations, matrix.columns);
  packed.panel_bytes = stored_bytes(format, width, padded_columns(packed));
  if (!bias.empty()) {
    auto* padded = reinterpret_cast<float*>(arena.allocate(panel_count * width * sizeof(float)));
    std::ranges::copy(bias, padded);
    packed.bias = padded;
  }
  std::byte* panels = arena.allocate(panel_count * packed.panel_bytes);
  packed.panels = panels;

  pool.for_each(panel_count, [&](std::size_t index, int /*worker*/) {
    std::byte* panel = panels + index * packed.panel_bytes;
    const std::size_t first = index * width;
    const std::size_t count = std::min(width, matrix.rows - first);
    for (std::size_t i = 0; i < count; ++i) pack_row(matrix, first + i, {panel, i, width});
    if (is_integer(format.weights)) {
      std::copy_n(&matrix.scales[first], count,
                  reinterpret_cast<float*>(panel + packed.panel_bytes) - width);
    }
  });
  return packed;
}

std::vector<float> unpack_row(const PackedMatrix& matrix, std::size_t row) {
  const std::size_t width = tile_shape().panel_width;
  const std::byte* panel = matrix.panel(row / width);
  const std::size_t lane = row % width;
  Matrix single{.format = matrix.format, .rows = 1, .columns = padded_columns(matrix)};
  std::vector<std::byte> floats;
  switch (matrix.format.weights) {
    case Element::kInt4:
      fail("no method stores an embedding table in int4");
    case Element::kInt8:
      single.integers.resize(single.columns);
      unpack_units(panel, lane, kStoredZeros, std::as_writable_bytes(std::span(single.integers)));
      single.scales = {matrix.scales(row / width, width)[lane]};
      break;
    case Element::kFloat16:
      floats.resize(matrix.panel_bytes / width);
      unpack_units<std::uint16_t>(panel, lane, 0, floats);
      break;
    case Element::kBFloat16:
    case Element::kFloat32:
      floats.resize(matrix.panel_bytes / width);
      unpack_units<Word>(panel, lane, 0, floats);
  }
  single.floats = floats;
  return dequantize_row(single, 0);
}

}  // namespace assay::cpu
