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
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(filled(threadIdx.x)));
      asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(read(threadIdx.x)),
                   "r"(blockDim.x / kWarpThreads));
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
    __syncthreads();
  }

  static ASSAY_INLINE bool copies() { return threadIdx.x == 0; }

  ASSAY_INLINE void copy(int stage, std::byte* to, const void* from, int bytes) const {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(shared_address(to)),
        "l"(from), "r"(bytes), "r"(filled(stage))
        : "memory");
  }

  /// Follows the last copy into a stage, with the bytes of them all.
  ASSAY_INLINE void seal(int stage, int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(filled(stage)),
                 "r"(bytes)
                 : "memory");
  }

  static ASSAY_INLINE void prefetch(const void* from, int bytes) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
  }

  ASSAY_INLINE void await_filled(Turn turn) const { await(filled(turn.stage), turn.lap); }
  ASSAY_INLINE void await_read(Turn turn) const { await(read(turn.stage), turn.lap); }

  ASSAY_INLINE void mark_read(Turn turn) const {
    __syncwarp();
    if (threadIdx.x % kWarpThreads != 0) return;
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(read(turn.stage)) : "memory");
  }

 private:
  ASSAY_INLINE Word filled(int stage) const { return barriers_ + 16 * stage; }
  ASSAY_INLINE Word read(int stage) const { return filled(stage) + 8; }

  static ASSAY_INLINE void await(Word barrier, Word lap) {
    asm volatile(
        "{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
        "@!done bra again;}" ::"r"(barrier),
        "r"(lap)
        : "memory");
  }

  Word barriers_;
};

#else

/// Every thread copies. The barrier that finds a stage filled also finds the one before it read.
class Pipeline {
 public:
  ASSAY_INLINE Pipeline(std::byte* control, int stages) : barriers_(shared_address(control)) {
    if (threadIdx.x < stages) {
      asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(filled(threadIdx.x)),
                   "r"(blockDim.x));
    }
    __syncthreads();
  }

  static ASSAY_INLINE bool copies() { return true; }

  ASSAY_INLINE void copy(int /*stage*/, std::byte* to, const void* from, int bytes) const {
    for (int i = 16 * threadIdx.x; i < bytes; i += 16 * blockDim.x) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to + i)),
                   "l"(static_cast<const std::byte*>(from) + i)
                   : "memory");
    }
  }

  ASSAY_INLINE void seal(int stage, int /*bytes*/) const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(filled(stage)) : "memory");
  }

  static ASSAY_INLINE void prefetch(const void* /*from*/, int /*bytes*/) {}

  ASSAY_INLINE void await_filled(Turn turn) const {
    asm volatile(
        "{.reg .pred done; again: mbarrier.test_wait.parity.shared.b64 done, [%0], %1;"
        "@!done bra again;}" ::"r"(filled(turn.stage)),
        "r"(turn.lap)
        : "memory");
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
