#pragma once

// A ring of stages in shared memory, which asynchronous copies fill while threads read others.

#include "backend/cuda/kernels/tensor_cores.cuh"

namespace assay::cuda {

/// A stage, and the parity of the laps that came before it.
struct Turn {
  int stage = 0;
  Word lap = 0;

  ASSAY_INLINE void advance(int stages) {
    if (++stage < stages) return;
    stage = 0;
    lap ^= 1;
  }
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

/// One thread drives the copy engine. Each stage has a barrier for "filled" and one for "read".
class Pipeline {
 public:
  ASSAY_INLINE Pipeline(std::byte* control, int stages) : barriers_(shared_address(control)) {
    if (threadIdx.x < stages) {
      start_barrier(filled(threadIdx.x), 1);
      start_barrier(read(threadIdx.x), blockDim.x / kWarpThreads);
      show_barriers_to_copies();
    }
    __syncthreads();
  }

  static ASSAY_INLINE bool copies() { return threadIdx.x == 0; }

  ASSAY_INLINE void copy(int stage, std::byte* to, const void* from, int bytes) const {
    copy_in_bulk(shared_address(to), from, bytes, filled(stage));
  }

  /// Follows the last copy into a stage, with the bytes of them all.
  ASSAY_INLINE void seal(int stage, int bytes) const { arrive_expecting(filled(stage), bytes); }

  ASSAY_INLINE void await_filled(Turn turn) const { await_phase(filled(turn.stage), turn.lap); }
  ASSAY_INLINE void await_read(Turn turn) const { await_phase(read(turn.stage), turn.lap); }

  ASSAY_INLINE void mark_read(Turn turn) const {
    __syncwarp();
    if (threadIdx.x % kWarpThreads == 0) arrive(read(turn.stage));
  }

 private:
  ASSAY_INLINE Word filled(int stage) const { return barriers_ + 16 * stage; }
  ASSAY_INLINE Word read(int stage) const { return filled(stage) + 8; }

  Word barriers_;
};

#else

/// Every thread copies. The wait that finds a stage filled also finds the one before it read.
class Pipeline {
 public:
  ASSAY_INLINE Pipeline(std::byte* control, int stages) : barriers_(shared_address(control)) {
    if (threadIdx.x < stages) start_barrier(filled(threadIdx.x), blockDim.x);
    __syncthreads();
  }

  static ASSAY_INLINE bool copies() { return true; }

  ASSAY_INLINE void copy(int /*stage*/, std::byte* to, const void* from, int bytes) const {
    for (int i = 16 * threadIdx.x; i < bytes; i += 16 * blockDim.x) {
      copy_16_bytes(shared_address(to + i), static_cast<const std::byte*>(from) + i);
    }
  }

  ASSAY_INLINE void seal(int stage, int /*bytes*/) const { arrive_after_copies(filled(stage)); }

  ASSAY_INLINE void await_filled(Turn turn) const {
    await_phase(filled(turn.stage), turn.lap);
    __syncthreads();
  }

  ASSAY_INLINE void await_read(Turn /*turn*/) const {}
  ASSAY_INLINE void mark_read(Turn /*turn*/) const {}

 private:
  ASSAY_INLINE Word filled(int stage) const { return barriers_ + 16 * stage; }

  Word barriers_;
};

#endif

}  // namespace assay::cuda
