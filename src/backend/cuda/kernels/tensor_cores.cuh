#pragma once

// Multiplies one block of a panel by a tile of tokens in shared memory.

#include "backend/cuda/kernels/widen.cuh"

namespace assay::cuda {

/// A thread's sums, as bits. Sum i is for its half i / 2 % 2 and this token.
ASSAY_INLINE int token_of_sum(int thread, int i) { return i / 4 * 8 + thread % 4 * 2 + i % 2; }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

/// Adds to `sums`, or replaces them if `fresh`. `meanwhile` runs while the tensor cores work.
template <Element kOperand, int kTokens, class Meanwhile>
ASSAY_INLINE void multiply_block(Word (&sums)[kTokens / 2], bool fresh, Operands& weights,
                                 const std::byte* tokens, const Meanwhile& meanwhile) {
  // Rows of 128 swizzled bytes, with 1,024 bytes from one group of 8 to the next.
  constexpr std::uint64_t kLayout = 1ULL << 62 | (1024ULL / 16) << 32 | 1 << 16;
  pin(weights);
  pin(sums);
  open_products();
  ASSAY_UNROLL
  for (int step = 0; step < kBlockSteps; ++step) {
    const std::uint64_t right = kLayout | ((shared_address(tokens) & 0x3FFFF) / 16 + 2 * step);
    start_product<kOperand, kTokens>(sums, weights + 4 * step, right, step > 0 || !fresh);
  }
  close_products();
  meanwhile();
  await_products();
  pin(sums);
}

#else

template <Element kOperand, int kTokens, class Meanwhile>
ASSAY_INLINE void multiply_block(Word (&sums)[kTokens / 2], bool fresh, Operands& weights,
                                 const std::byte* tokens, const Meanwhile& meanwhile) {
  meanwhile();
  const int lane = threadIdx.x % kWarpThreads;
  ASSAY_UNROLL
  for (Word& sum : sums) sum = fresh ? 0 : sum;
  ASSAY_UNROLL
  for (int step = 0; step < kBlockSteps; step += 2) {
    ASSAY_UNROLL
    for (int token = 0; token < kTokens; token += 8) {
      const uint4 right = load_matrices(shared_address(tokens) +
                                        swizzled(token + lane % 8, 32 * step + lane / 8 * 16));
      multiply_add<kOperand>(sums + token / 2, weights + 4 * step, right.x, right.y);
      multiply_add<kOperand>(sums + token / 2, weights + 4 * step + 4, right.z, right.w);
    }
  }
}

#endif

}  // namespace assay::cuda
