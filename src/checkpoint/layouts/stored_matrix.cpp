#include "checkpoint/layouts/stored_matrix.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "base/arithmetic.h"
#include "checkpoint/layouts/values.h"
#include "quant/quantize.h"

namespace assay {
namespace {

using enum Element;

const Ledger::Dtypes kIntegers{"I8", "I32", "I64"};
const Ledger::Dtypes kIndices{"I32", "I64"};

Ledger::Dtypes scale_dtypes(Element declared) {
  if (declared == kFloat8) return {"F8_E4M3"};
  if (declared == kPowerOfTwo) return {"F8_E8M0", "U8", "F32"};
  return Ledger::kFloats;
}

/// Without an early exit, so that it is vectorized.
template <class Test>
bool any_byte(std::span<const std::byte> bytes, const Test& test) {
  std::uint8_t found = 0;
  for (const std::byte byte : bytes) found |= test(static_cast<std::uint8_t>(byte)) ? 1 : 0;
  return found != 0;
}

/// A byte has room for more than these types hold.
void require_codes(Element element, std::span<const std::byte> codes, const StoredTensor& tensor) {
  const auto is_nan = [](std::uint8_t code) { return (code & 0x7F) == 0x7F; };
  const auto is_wide = [](std::uint8_t code) { return static_cast<std::uint8_t>(code + 8) > 15; };
  if (element == kFloat8 && any_byte(codes, is_nan)) refuse_damaged(tensor, "holds NaN");
  if (element == kInt4 && any_byte(codes, is_wide)) {
    refuse_damaged(tensor, "holds a number that 4 bits do not");
  }
}

/// Once, since a model that has one such tensor has hundreds.
void warn_of_lowered_zero(const StoredTensor& tensor) {
  static std::atomic_flag warned;
  if (warned.test_and_set()) return;
  spdlog::warn(
      "tensor '{}' has zero points of 0, which GPTQ v1 cannot store cleanly: they are read as "
      "GPTQModel writes them, but AutoGPTQ spoils their neighbours",
      tensor.name);
}

}  // namespace

bool StoredMatrix::is_stored(const std::string& module, const Layout& layout,
                             const Ledger& ledger) {
  const StoredTensor* weight = ledger.find(module + ".weight");
  if (weight == nullptr) return ledger.find(fmt::format("{}.{}", module, layout.codes.name));
  return !weight->element;
}

StoredMatrix::StoredMatrix(Place place, std::shared_ptr<const Layout> layout, Ledger& ledger)
    : place_(std::move(place)), layout_(std::move(layout)), format_(layout_->format) {
  const auto& [name, packing] = layout_->codes;
  codes_ =
      ledger.take(name_of(name), {packing.dtype}, packing.shape(place_.rows.of, place_.columns));
  if (!layout_->shape.empty()) shape_ = ledger.take(name_of(layout_->shape), kIndices, {2});
  take_scales(ledger);
  take_zero_points(ledger);
  take_group_index(ledger);
  take_input(ledger);
  if (!place_.has_bias) take_if_zero(name_of("bias"), ledger);  // Early AutoGPTQ always wrote one.

  // A part of a fused matrix that starts inside a block repeats the block's scale for each row.
  Block& block = format_.weights.block;
  if (block != kPerTensor && place_.rows.first % block.rows != 0) block.rows = 1;
}

Format StoredMatrix::format() const {
  Format declared = format_;
  declared.weights.block = layout_->format.weights.block;
  return declared;
}

std::string StoredMatrix::name_of(std::string_view suffix) const {
  return (place_.module + '.').append(suffix);
}

std::string StoredMatrix::name_among(const Layout::Spellings& spellings,
                                     const Ledger& ledger) const {
  for (const std::string_view spelling : spellings) {
    if (const StoredTensor* tensor = ledger.find(name_of(spelling))) return tensor->name;
  }
  return name_of(spellings.front());
}

/// The rows of the stored scales that this matrix has a share in.
RowRange StoredMatrix::stored_blocks() const {
  const std::size_t height = layout_->format.weights.block.rows;
  const auto [first, count, of] = place_.rows;
  return {first / height, divide_up(first + count, height) - first / height, divide_up(of, height)};
}

std::size_t StoredMatrix::stored_block_row(std::size_t block_row) const {
  return (place_.rows.first + block_row * format_.weights.block.rows) /
         layout_->format.weights.block.rows;
}

std::size_t StoredMatrix::blocks_in_row() const {
  return divide_up(place_.columns, format_.weights.block.columns);
}

void StoredMatrix::take_scales(Ledger& ledger) {
  Ledger::Shape shape{stored_blocks().of, blocks_in_row()};
  if (layout_->scales_transposed) std::ranges::reverse(shape);
  Element& type = format_.weights.scale;
  scales_ = ledger.take(name_among(layout_->scales, ledger), scale_dtypes(type), shape);
  if (scales_ != nullptr) type = scales_->element.value_or(type);
  if (format_.weights.has_outer_scale()) {
    outer_scale_ = ledger.take(name_of(layout_->outer_scale), Ledger::kFloats, {1});
  }
}

void StoredMatrix::take_zero_points(Ledger& ledger) {
  if (layout_->zero_points.empty()) return;
  const std::string name = name_of(layout_->zero_points.front().name);
  if (!format_.weights.zero_points) return take_if_zero(name, ledger);

  const StoredTensor* stored = ledger.find(name);
  zero_point_packing_ = &layout_->zero_points.front().packing;
  for (const Layout::Packed& other : layout_->zero_points) {
    if (stored != nullptr && stored->dtype == other.packing.dtype)
      zero_point_packing_ = &other.packing;
  }
  zero_points_ = ledger.take(name, {zero_point_packing_->dtype},
                             zero_point_packing_->shape(stored_blocks().of, blocks_in_row()));
}

void StoredMatrix::take_group_index(Ledger& ledger) {
  if (layout_->group_index.empty()) return;
  const std::string name = name_of(layout_->group_index);
  if (!layout_->needs_group_index && ledger.find(name) == nullptr) return;
  if (format_.activations.grouped()) {
    return ledger.fault(name, "reorders the columns, which activations in groups do not allow");
  }
  group_index_ = ledger.take(name, kIndices, {place_.columns});
}

void StoredMatrix::take_input(Ledger& ledger) {
  if (layout_->input_scale.empty()) return;
  const std::string scale = name_among(layout_->input_scale, ledger);
  if (format_.static_input) {
    input_scale_ = ledger.take(scale, Ledger::kFloats, {1});
  } else if (ledger.find(scale) != nullptr) {
    ledger.note(scale, "is not used: the configuration asks for no static activation scale");
  }

  if (layout_->input_zero_point.empty()) return;
  const std::string zero_point = name_of(layout_->input_zero_point);
  if (format_.static_input && format_.activations.zero_points) {
    input_zero_point_ = ledger.take(zero_point, kIntegers, {1});
  } else {
    take_if_zero(zero_point, ledger);
  }
}

void StoredMatrix::take_if_zero(const std::string& name, Ledger& ledger) {
  if (const StoredTensor* tensor = ledger.find(name)) {
    zeros_.push_back(ledger.take(name, {tensor->dtype}, tensor->shape));
  }
}

Matrix StoredMatrix::decode(WorkerPool& pool) const {
  check_redundant_tensors();
  Matrix matrix{format_, place_.rows.count, place_.columns};
  if (group_index_ != nullptr) matrix.column_order = read_column_order();
  read_codes(matrix, pool);
  matrix.scales = read_scales();
  if (zero_points_ != nullptr) matrix.zero_points = read_zero_points(pool);
  if (outer_scale_ != nullptr) {
    const float scale = positive_values(*outer_scale_).front();
    matrix.outer_scale = layout_->outer_scales_divide ? 1 / scale : scale;
  }
  if (input_scale_ != nullptr) matrix.input = read_input();
  return matrix;
}

void StoredMatrix::check_redundant_tensors() const {
  for (const StoredTensor* tensor : zeros_) require_zeros(*tensor);
  if (shape_ == nullptr) return;
  const std::vector<std::int64_t> shape = integer_values(*shape_);
  if (std::cmp_not_equal(shape[0], place_.rows.of) ||
      std::cmp_not_equal(shape[1], place_.columns)) {
    refuse_damaged(*shape_,
                   fmt::format("holds {}, not [{}, {}]", shape, place_.rows.of, place_.columns));
  }
}

/// Sorts the columns by group, so that each group is contiguous.
std::vector<std::uint32_t> StoredMatrix::read_column_order() const {
  const std::size_t columns = place_.columns;
  const std::size_t size = std::min(format_.weights.block.columns, columns);
  std::vector<std::uint32_t> order(columns);
  std::vector<std::size_t> filled(blocks_in_row());
  std::uint32_t column = 0;
  for (const std::size_t group : integer_values(*group_index_)) {
    if (group >= filled.size() || filled[group] == std::min(size, columns - group * size)) {
      refuse_damaged(*group_index_,
                     fmt::format("does not divide the columns into groups of {}", size));
    }
    order[group * size + filled[group]++] = column++;
  }
  if (std::ranges::is_sorted(order)) order.clear();
  return order;
}

void StoredMatrix::read_codes(Matrix& matrix, WorkerPool& pool) const {
  const Packing& packing = layout_->codes.packing;
  const std::size_t columns = matrix.columns;
  if (packing.is_plain() && matrix.column_order.empty()) {
    matrix.borrowed = codes_->bytes.subspan(place_.rows.first * columns, matrix.rows * columns);
  } else {
    matrix.codes.resize(matrix.rows * columns);
    unpack(*codes_, packing, place_.rows, columns, matrix.codes, pool);
  }
  if (!packing.is_plain() && matrix.column_order.empty()) return;

  pool.for_each(matrix.rows, [&](std::size_t row, int /*worker*/) {
    const std::span<const std::byte> codes = matrix.row(row);
    if (packing.is_plain()) require_codes(format_.weights.element, codes, *codes_);
    if (matrix.column_order.empty()) return;
    const std::vector<std::byte> unsorted(codes.begin(), codes.end());
    std::ranges::transform(matrix.column_order, &matrix.codes[row * columns],
                           [from = unsorted.data()](std::uint32_t column) { return from[column]; });
  });
}

std::vector<float> StoredMatrix::read_scales() const {
  const std::size_t width = blocks_in_row();
  const std::size_t stored_rows = stored_blocks().of;
  std::vector<float> stored(stored_rows * width);
  widen(format_.weights.scale, scales_->bytes.data(), stored);
  if (!std::isfinite(largest_magnitude(stored))) refuse_damaged(*scales_, "holds NaN or infinity");

  const bool transposed = layout_->scales_transposed;
  const std::size_t step = transposed ? stored_rows : 1;
  std::vector<float> scales(divide_up(place_.rows.count, format_.weights.block.rows) * width);
  for (std::size_t row = 0; row * width < scales.size(); ++row) {
    const float* from = &stored[stored_block_row(row) * (transposed ? 1 : width)];
    for (std::size_t i = 0; i < width; ++i) scales[row * width + i] = from[i * step];
  }
  return scales;
}

std::vector<std::int8_t> StoredMatrix::read_zero_points(WorkerPool& pool) const {
  const std::size_t width = blocks_in_row();
  const RowRange blocks = stored_blocks();
  std::vector<std::int8_t> stored(blocks.count * width);
  const std::span bytes = std::as_writable_bytes(std::span(stored));
  unpack(*zero_points_, *zero_point_packing_, blocks, width, bytes, pool);
  require_codes(format_.weights.element, bytes, *zero_points_);
  if (zero_point_packing_->lowered_by != 0 &&
      std::ranges::count(stored, -zero_point_packing_->offset) > 0) {
    warn_of_lowered_zero(*zero_points_);
  }

  std::vector<std::int8_t> points(divide_up(place_.rows.count, format_.weights.block.rows) * width);
  for (std::size_t row = 0; row * width < points.size(); ++row) {
    std::copy_n(&stored[(stored_block_row(row) - blocks.first) * width], width,
                &points[row * width]);
  }
  return points;
}

InputScale StoredMatrix::read_input() const {
  InputScale input{positive_values(*input_scale_).front()};
  if (layout_->outer_scales_divide && format_.activations.has_outer_scale()) {
    input.scale = 1 / input.scale;
  }
  if (input_zero_point_ != nullptr) {
    const std::int64_t point = integer_values(*input_zero_point_).front();
    const int half = 1 << (bits_of(format_.activations.element) - 1);
    if (point < -half || point >= half) {
      refuse_damaged(*input_zero_point_, fmt::format("holds {}, which is not a code", point));
    }
    input.zero_point = static_cast<int>(point);
  }
  return input;
}

}  // namespace assay
