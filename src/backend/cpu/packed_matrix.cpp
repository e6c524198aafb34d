#include "backend/cpu/packed_matrix.h"

#include <algorithm>
#include <cstring>

#include "quant/quantize.h"

namespace assay::cpu {
namespace {

/// The columns that have codes: whole chunks of activations.
std::size_t padded_columns(const PackedMatrix& matrix) {
  return round_up(matrix.columns, kChunkBytes / unpacked_bytes(matrix.kernel.operand));
}

/// Where one output's numbers lie in its panel. Its codes come in units of two or four bytes.
class Lane {
 public:
  Lane(const PackedMatrix& matrix, std::size_t width, std::size_t index)
      : matrix_(matrix), element_(matrix.format.weights.element), width_(width), index_(index) {}

  Element scale_type() const {
    return matrix_.shares_scales() ? Element::kFloat32 : matrix_.format.weights.scale;
  }
  std::size_t scale(std::size_t block) const {
    return (matrix_.shares_scales() ? block : block * width_ + index_) *
           unpacked_bytes(scale_type());
  }
  std::size_t zero_point(std::size_t block) const {
    return matrix_.zero_points_offset + block * width_ + index_;
  }
  std::size_t grid(std::size_t group) const {
    return matrix_.codes_offset + group * width_ * (sizeof(Grid) + kGridColumns / 2) +
           (lane() * 2 + half()) * sizeof(Grid);
  }

  /// `codes` are unpacked, for padded_columns().
  void write(std::span<const std::byte> codes, std::byte* panel) const {
    for_each_unit([source = codes.data(), panel, halves = nibbles()]<class Unit>(
                      std::size_t step, std::size_t offset, Unit flip) {
      Unit unit[2];
      if (halves) {
        std::memcpy(unit, source + step * sizeof unit, sizeof unit);
        unit[0] = (unit[0] & kLowNibbles) | (unit[1] & kLowNibbles) << 4;
      } else {
        std::memcpy(unit, source + step * sizeof(Unit), sizeof(Unit));
      }
      unit[0] ^= flip;
      std::memcpy(panel + offset, unit, sizeof(Unit));
    });
  }

  void read(const std::byte* panel, std::span<std::byte> codes) const {
    for_each_unit([&]<class Unit>(std::size_t step, std::size_t offset, Unit flip) {
      Unit unit[2];
      std::memcpy(unit, panel + offset, sizeof(Unit));
      unit[0] ^= flip;
      if (nibbles()) {
        unit[1] = unit[0] >> 4 & kLowNibbles;
        unit[0] &= kLowNibbles;
        std::memcpy(&codes[step * sizeof unit], unit, sizeof unit);
      } else {
        std::memcpy(&codes[step * sizeof(Unit)], unit, sizeof(Unit));
      }
    });
    if (element_ != Element::kInt4) return;
    for (std::byte& code : codes)
      code = static_cast<std::byte>((std::to_integer<int>(code) ^ 8) - 8);
  }

 private:
  static constexpr Word kLowNibbles = 0x0F0F0F0F;

  bool nibbles() const { return bits_of(element_) == 4; }
  std::size_t half() const { return index_ / (width_ / 2); }
  std::size_t lane() const { return index_ % (width_ / 2); }

  /// Calls `visit(step, offset, flip)`. Integers are stored unsigned, with the bits of `flip`
  /// inverted.
  template <class Visit>
  void for_each_unit(Visit visit) const {
    const Word flip = !is_integer(element_) ? 0 : nibbles() ? 0x88888888 : kStoredZeros;
    if (nibbles() && matrix_.kernel.kind == Kernel::Kind::kScaled) {
      for_each_unit<std::uint16_t>(lane() / 4 * 8 + half() * 4 + lane() % 4, flip, visit);
    } else if (element_ == Element::kFloat16 || element_ == Element::kFloat8) {
      for_each_unit<std::uint16_t>(index_, flip, visit);
    } else {
      for_each_unit<Word>(index_, flip, visit);
    }
  }

  template <class Unit, class Visit>
  void for_each_unit(std::size_t place, Word flip, Visit visit) const {
    const std::size_t steps = padded_columns(matrix_) * bits_of(element_) / 8 / sizeof(Unit);
    const std::size_t first = matrix_.codes_offset + place * sizeof(Unit);
    const std::size_t stride = width_ * sizeof(Unit);
    const std::size_t grid_bytes = matrix_.format.grids ? width_ * sizeof(Grid) : 0;
    constexpr std::size_t kGridSteps = kGridColumns / 2 / sizeof(Unit);
    for (std::size_t step = 0; step < steps; ++step) {
      visit(step, first + step * stride + (step / kGridSteps + 1) * grid_bytes,
            static_cast<Unit>(flip));
    }
  }

  const PackedMatrix& matrix_;
  Element element_;
  std::size_t width_;
  std::size_t index_;
};

PackedMatrix lay_out(const Matrix& matrix, std::size_t width) {
  const Coding& weights = matrix.format.weights;
  PackedMatrix packed{.format = matrix.format,
                      .kernel = kernel_for(matrix.format, matrix.columns),
                      .rows = matrix.rows,
                      .columns = stored_columns(matrix.format, matrix.columns),
                      .blocks = weights.quantized() ? matrix.blocks_in_row() : 0,
                      .outer_scale = matrix.outer_scale};
  const Lane first(packed, width, 0);
  packed.zero_points_offset = first.scale(packed.blocks);
  packed.codes_offset =
      round_up(first.zero_point(weights.zero_points ? packed.blocks : 0), kCacheLine);
  const std::size_t columns = padded_columns(packed);
  packed.panel_bytes = matrix.format.grids
                           ? first.grid(columns / kGridColumns)
                           : packed.codes_offset + width * columns * bits_of(weights.element) / 8;
  return packed;
}

void write_panels(const Matrix& matrix, const PackedMatrix& packed, std::byte* panels,
                  WorkerPool& pool) {
  const std::size_t width = tile_shape().panel_width;
  const Coding& weights = matrix.format.weights;
  const std::size_t grids = matrix.grids.size() / matrix.rows;
  pool.for_each(divide_up(matrix.rows, width), [&](std::size_t index, int /*worker*/) {
    std::byte* panel = panels + index * packed.panel_stride;
    std::vector<std::byte> codes(padded_columns(packed) * unpacked_bytes(weights.element));
    for (std::size_t row = index * width; row < std::min((index + 1) * width, matrix.rows); ++row) {
      const Lane lane(packed, width, row % width);
      std::ranges::copy(matrix.row(row), codes.begin());
      lane.write(codes, panel);
      const std::size_t first = matrix.first_block(row);
      for (std::size_t block = 0; block < packed.blocks; ++block) {
        narrow(lane.scale_type(), {&matrix.scales[first + block], 1}, panel + lane.scale(block));
        if (!weights.zero_points) continue;
        panel[lane.zero_point(block)] = static_cast<std::byte>(matrix.zero_points[first + block]);
      }
      for (std::size_t group = 0; group < grids; ++group) {
        std::memcpy(panel + lane.grid(group), &matrix.grids[row * grids + group], sizeof(Grid));
      }
    }
  });
}

const float* pad_bias(std::span<const float> bias, std::size_t width, Arena& arena) {
  if (bias.empty()) return nullptr;
  auto* padded =
      reinterpret_cast<float*>(arena.allocate(round_up(bias.size(), width) * sizeof(float)));
  std::ranges::copy(bias, padded);
  return padded;
}

}  // namespace

PackedParts pack(const LinearSpec& spec, Arena& arena, WorkerPool& pool) {
  const std::size_t width = tile_shape().panel_width;
  const bool in_turn = spec.output == LinearSpec::Output::kSwiglu;
  std::vector<PackedMatrix> matrices;
  std::size_t bytes = 0;
  std::size_t turn_bytes = 0;
  for (const LinearSpec::Part& part : spec.parts) {
    PackedMatrix& packed = matrices.emplace_back(lay_out(part.matrix, width));
    packed.bias = pad_bias(part.bias, width, arena);
    bytes += divide_up(packed.rows, width) * packed.panel_bytes;
    turn_bytes += packed.panel_bytes;
  }

  std::byte* const memory = arena.allocate(bytes);
  std::byte* next = memory;
  for (std::size_t i = 0; i < matrices.size(); ++i) {
    PackedMatrix& packed = matrices[i];
    packed.panels = next;
    packed.panel_stride = in_turn ? turn_bytes : packed.panel_bytes;
    write_panels(spec.parts[i].matrix, packed, next, pool);
    next += packed.panel_bytes * (in_turn ? 1 : divide_up(packed.rows, width));
  }
  return {std::move(matrices), {memory, bytes}};
}

std::vector<float> unpack_row(const PackedMatrix& matrix, std::size_t row) {
  const Coding& weights = matrix.format.weights;
  const std::size_t width = tile_shape().panel_width;
  const std::byte* panel = matrix.panel(row / width);
  const Lane lane(matrix, width, row % width);

  Matrix single{matrix.format, 1, matrix.columns};
  single.codes.resize(padded_columns(matrix) * unpacked_bytes(weights.element));
  lane.read(panel, single.codes);
  single.outer_scale = matrix.outer_scale;
  single.scales.resize(matrix.blocks);
  for (std::size_t block = 0; block < matrix.blocks; ++block) {
    widen(lane.scale_type(), panel + lane.scale(block), {&single.scales[block], 1});
    if (!weights.zero_points) continue;
    single.zero_points.push_back(static_cast<std::int8_t>(panel[lane.zero_point(block)]));
  }
  single.grids.resize(matrix.format.grids ? matrix.columns / kGridColumns : 0);
  for (std::size_t group = 0; group < single.grids.size(); ++group) {
    std::memcpy(&single.grids[group], panel + lane.grid(group), sizeof(Grid));
  }
  return dequantize_row(single, 0);
}

}  // namespace assay::cpu
