#pragma once

// CUDA's built-in functions, as far as the kernels use them.

#include <cuda_runtime.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>

#include "emulator/threads.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#undef __shared__
#define __shared__ static
#define __builtin_assume(condition)
#define __fdividef(x, y) ((x) / (y))
#define __expf std::exp
#define __float_as_uint std::bit_cast<unsigned, float>
#define __uint_as_float std::bit_cast<float, unsigned>
#define __int_as_float std::bit_cast<float, int>
#define __ldg(address) (*(address))
#define __ldca __ldg
#define __ldcg __ldg
#define __ldcv __ldg

namespace assay::cuda {

using emulator::meet_block;
using emulator::meet_warp;
using std::isfinite;
using std::max;
using std::min;

inline unsigned own_lane() { return threadIdx.x % 32; }

inline void __threadfence() {}
inline void __syncthreads() { meet_block(false); }
inline bool __syncthreads_or(bool own) { return meet_block(own); }
inline bool __syncthreads_and(bool own) { return !meet_block(!own); }
inline void __syncwarp() { meet_warp({}); }

inline float from_lane(unsigned lane, float own) {
  return __uint_as_float(meet_warp({__float_as_uint(own)})[min(lane, 31U)][0]);
}
inline float __shfl_xor_sync(unsigned, float own, int bits) {
  return from_lane(own_lane() ^ bits, own);
}
inline float __shfl_down_sync(unsigned, float own, int by) {
  return from_lane(own_lane() + by, own);
}
inline unsigned __reduce_max_sync(unsigned, unsigned own) {
  return std::ranges::max(meet_warp({own}))[0];
}
inline bool __all_sync(unsigned lanes, bool own) { return !__reduce_max_sync(lanes, !own); }

inline void __stcg(uint4* address, uint4 value) { *address = value; }
inline void atomicAdd(float* address, float value) { *address += value; }
inline void atomicMax(unsigned* address, unsigned value) { *address = max(*address, value); }
inline unsigned atomicInc(unsigned* address, unsigned most) {
  return std::exchange(*address, *address >= most ? 0 : *address + 1);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned choices) {
  const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
  unsigned word = 0;
  for (int i = 0; i < 4; ++i) word |= (bytes >> 8 * (choices >> 4 * i & 7) & 0xFF) << 8 * i;
  return word;
}

inline int __float2int_rn(float x) { return std::isnan(x) ? 0 : std::lrint(x); }
inline float rsqrtf(float x) { return 1 / std::sqrt(x); }
inline void sincospif(float x, float* sine, float* cosine) {
  *sine = std::sin(x * std::numbers::pi);
  *cosine = std::cos(x * std::numbers::pi);
}

}  // namespace assay::cuda
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
