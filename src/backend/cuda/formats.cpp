#include "backend/cuda/formats.h"

#include <fmt/format.h>

#include <numeric>

#include "base/arithmetic.h"

namespace assay::cuda {
namespace {

using enum Element;

static_assert(kSlots == kPageTokens);

bool is_blockwise_float8(const Coding& coding) {
  return coding.element == kFloat8 && coding.block.columns % kBlockBytes == 0;
}

}  // namespace

BlockLayout block_layout(const Format& format, const DeviceInfo& device) {
  const Coding& weights = format.weights;
  const Coding& activations = format.activations;
  if (weights.is_plain_integer() && activations.is_plain_integer()) {
    return {kInt8, weights.element, format.grids ? kBlockSteps : 0};
  }
  if (device.warpgroups && is_blockwise_float8(weights) && is_blockwise_float8(activations)) {
    return {kFloat8, kFloat8, weights.grouped() ? 2 : 0};
  }
  BlockLayout layout{activations.element == kFloat16 ? kFloat16 : kBFloat16, weights.element};
  if (weights.grouped() || weights.zero_points) {
    layout.scale_lines = layout.columns() / std::gcd(layout.columns(), weights.block.columns);
  }
  if (weights.zero_points) layout.zero_lines = layout.scale_lines;
  return layout;
}

std::size_t count_blocks(const BlockLayout& layout, const Format& format, std::size_t columns) {
  return divide_up(stored_columns(format, columns), layout.columns());
}

std::size_t packed_bytes(const Format& format, std::size_t rows, std::size_t columns,
                         const DeviceInfo& device) {
  const BlockLayout layout = block_layout(format, device);
  const std::size_t panel_bytes =
      count_blocks(layout, format, columns) * layout.bytes() + 2 * sizeof(float) * kPanelRows;
  return divide_up(rows, kPanelRows) * panel_bytes;
}

std::size_t encoder_shared_bytes(std::size_t padded_columns) {
  return sizeof(float) * (padded_columns + padded_columns / Block::kColumnUnit);
}

HeadLayout head_layout(const AttentionShape& shape, std::optional<CacheFormat> format) {
  return {format ? format->element : kBFloat16, static_cast<int>(round_up(shape.head_width, 64))};
}

std::size_t cache_page_bytes(const AttentionShape& shape, std::optional<CacheFormat> format) {
  return shape.layers * shape.kv_heads * head_layout(shape, format).bytes();
}

std::optional<std::string> objection(const Format& format, std::size_t columns,
                                     const DeviceInfo& device) {
  if (format.activations.element == kFloat32) {
    return "tensor cores multiply no float32; add --data_type bf16 or fp16, or use cpu where the "
           "model is a baseline";
  }
  if (encoder_shared_bytes(round_up(columns, kBlockBytes)) > std::size_t(device.shared_bytes)) {
    return fmt::format("a row of {} inputs does not fit in the shared memory of {}; use cpu",
                       columns, device.name);
  }
  return {};
}

std::optional<std::string> objection(const AttentionShape& shape,
                                     std::optional<CacheFormat> format) {
  if (shape.head_width > kWidestHead) {
    return fmt::format("attention takes heads of up to {} dimensions, and these have {}; use cpu",
                       kWidestHead, shape.head_width);
  }
  if (format && format->group % kOctet != 0 && format->group < shape.head_width) {
    return fmt::format("--llm_kv_quant_group_size must be a multiple of {}, not {}", kOctet,
                       format->group);
  }
  return {};
}

DeviceInfo typical_hopper() { return {"H100", 90, std::size_t{80} << 30, 132, 226 << 10, true}; }

}  // namespace assay::cuda
