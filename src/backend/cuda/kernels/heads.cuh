#pragma once

#include "backend/cuda/kernels/common.cuh"

namespace assay::cuda {

/// Where a key-value head of this layer lies in a page.
ASSAY_INLINE int head_offset(const Heads& heads, int kv_head) {
  return (heads.layer * heads.kv_heads + kv_head) * heads.layout.bytes();
}

ASSAY_INLINE float static_key_scale(const Heads& heads, int kv_head) {
  return heads.static_scales ? heads.static_scales[kv_head] : 1;
}

ASSAY_INLINE float static_value_scale(const Heads& heads, int kv_head) {
  return static_key_scale(heads, heads.kv_heads + kv_head);
}

}  // namespace assay::cuda
