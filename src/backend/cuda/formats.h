#pragma once

// How each format is multiplied and cached on a GPU, and which ones cannot be.

#include <optional>
#include <string>

#include "backend/backend.h"
#include "backend/cuda/device.h"
#include "backend/cuda/layout.h"

namespace assay::cuda {

/// Integers with a scale per row and per token meet as int8. fp8 meets fp8 where the GPU has such
/// operands, and no scale changes within a block. Anything else is widened to 16 bits.
BlockLayout block_layout(const Format& format, const DeviceInfo& device);

std::size_t count_blocks(const BlockLayout& layout, const Format& format, std::size_t columns);

/// On the device, with padding.
std::size_t packed_bytes(const Format& format, std::size_t rows, std::size_t columns,
                         const DeviceInfo& device);

/// What the kernel that rounds a token's activations needs.
std::size_t encoder_shared_bytes(std::size_t padded_columns);

HeadLayout head_layout(const AttentionShape& shape, std::optional<CacheFormat> format);
std::size_t cache_page_bytes(const AttentionShape& shape, std::optional<CacheFormat> format);

/// Why the kernels cannot run this, and the way out; nothing if they can.
std::optional<std::string> objection(const Format& format, std::size_t columns,
                                     const DeviceInfo& device);
std::optional<std::string> objection(const AttentionShape& shape,
                                     std::optional<CacheFormat> format);

/// Stands in for a GPU where a plan is only checked.
DeviceInfo typical_hopper();

}  // namespace assay::cuda
