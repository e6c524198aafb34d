#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdint>
#include <type_traits>

#include "backend/cuda/arguments.h"
#include "backend/cuda/kernels/ptx.cuh"

namespace assay::cuda {

inline constexpr Word kWholeWarp = 0xFFFFFFFF;

// On Hopper a kernel starts while the one before it still runs, so that it can fetch weights. Every
// kernel lets the next one start at once, and awaits the last before it touches what others write.

ASSAY_INLINE void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

ASSAY_INLINE void await_last_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

template <class To, class From>
ASSAY_INLINE To bits_as(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof to);
  return to;
}

template <class T>
ASSAY_INLINE T load(const std::byte* address) {
  return *reinterpret_cast<const T*>(address);
}

template <class T>
ASSAY_INLINE void store(std::byte* address, T value) {
  *reinterpret_cast<T*>(address) = value;
}

/// Two 16-bit numbers in a word.
template <Element kElement>
using Pair = std::conditional_t<kElement == kBFloat16, __nv_bfloat162, __half2>;

template <Element kElement>
ASSAY_INLINE Word pack_pair(float low, float high) {
  if constexpr (kElement == kBFloat16) {
    return bits_as<Word>(__floats2bfloat162_rn(low, high));
  } else {
    return bits_as<Word>(__floats2half2_rn(low, high));
  }
}

/// Eight numbers as `kElement`, the first in the lowest bits. Integers must be whole already.
template <Element kElement>
ASSAY_INLINE auto pack_octet(const float (&values)[8]) {
  constexpr int kBits = bits_of(kElement);
  Word words[kBits / 4]{};
  ASSAY_UNROLL
  for (int i = 0; i < 8; i += 2) {
    Word pair = 0;
    if constexpr (kBits == 16) {
      pair = pack_pair<kElement>(values[i], values[i + 1]);
    } else if constexpr (kElement == kFloat8) {
      pair = __nv_cvt_float2_to_fp8x2({values[i], values[i + 1]}, __NV_SATFINITE, __NV_E4M3);
    } else {
      constexpr Word kMask = (1 << kBits) - 1;
      pair = (__float2int_rn(values[i]) & kMask) | (__float2int_rn(values[i + 1]) & kMask) << kBits;
    }
    words[i * kBits / 32] |= pair << i * kBits % 32;
  }
  return bits_as<
      std::conditional_t<kBits == 16, uint4, std::conditional_t<kBits == 8, uint2, Word>>>(words);
}

/// The number in the lowest bits.
template <Element kElement>
ASSAY_INLINE float lowest_number(Word word) {
  if constexpr (kElement == kFloat8) {
    return __half2float(__nv_cvt_fp8_to_halfraw(word & 0xFF, __NV_E4M3));
  } else if constexpr (bits_of(kElement) == 16) {
    return __low2float(bits_as<Pair<kElement>>(word));
  } else {
    constexpr int kUnused = 32 - bits_of(kElement);
    return static_cast<float>(static_cast<int>(word << kUnused) >> kUnused);
  }
}

ASSAY_INLINE float warp_sum(float value) {
  ASSAY_UNROLL
  for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_xor_sync(kWholeWarp, value, lanes);
  return value;
}

/// Combines a value of each thread, in an order that depends on the block's size alone.
template <class T, class OverWarp>
ASSAY_INLINE T over_block(T value, const OverWarp& over_warp) {
  __shared__ T of_warps[kWarpThreads];
  const unsigned lane = threadIdx.x % kWarpThreads;
  value = over_warp(value);
  __syncthreads();
  if (lane == 0) of_warps[threadIdx.x / kWarpThreads] = value;
  __syncthreads();
  return over_warp(lane < blockDim.x / kWarpThreads ? of_warps[lane] : T());
}

ASSAY_INLINE Word block_max(Word value) {
  return over_block(value, [](Word it) { return __reduce_max_sync(kWholeWarp, it); });
}

}  // namespace assay::cuda
