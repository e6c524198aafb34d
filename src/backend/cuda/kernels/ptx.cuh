#pragma once

// All that the kernels need beyond CUDA's built-in functions, one instruction at a time.
// tests/emulator has another file of this name, with which they run on a CPU.

#include <cstddef>
#include <cstdint>

#include "quant/element.h"

#define ASSAY_INLINE __device__ __forceinline__
#define ASSAY_UNROLL _Pragma("unroll")

/// Precedes a kernel's body, which finds its arguments in `a`.
#define ASSAY_KERNEL(name, Arguments, most_threads)          \
  extern "C" __global__ void __launch_bounds__(most_threads) \
      name(const __grid_constant__ Arguments a)

namespace assay::cuda {

using Word = std::uint32_t;
using enum Element;

/// What the launch asked for. It is aligned to 1,024 bytes if the kernel declares no other.
ASSAY_INLINE std::byte* dynamic_shared() {
  extern __shared__ __align__(1024) std::byte memory[];
  return memory;
}

ASSAY_INLINE Word shared_address(const void* pointer) {
  return static_cast<Word>(__cvta_generic_to_shared(pointer));
}

ASSAY_INLINE void prefetch_line(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

/// sums (16 x 8) += left (16 rows) x right (8 columns), over 32 bytes of each, by one warp.
template <Element kOperand>
ASSAY_INLINE void multiply_add(Word* sums, const Word* left, Word right_low, Word right_high) {
#define ASSAY_MMA(types)                                                                 \
  asm("mma.sync.aligned." types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])                       \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right_low), "r"(right_high))
  if constexpr (kOperand == kBFloat16) ASSAY_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  if constexpr (kOperand == kFloat16) ASSAY_MMA("m16n8k16.row.col.f32.f16.f16.f32");
  if constexpr (kOperand == kInt8) ASSAY_MMA("m16n8k32.row.col.s32.s8.s8.s32");
}

// A barrier in shared memory goes through phases. One ends after `count` arrivals, once the bytes
// that they announced have been copied.

ASSAY_INLINE void start_barrier(Word barrier, int count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(count) : "memory");
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define ASSAY_WAIT "try_wait"
#else
#define ASSAY_WAIT "test_wait"
#endif

ASSAY_INLINE void await_phase(Word barrier, Word parity) {
  asm volatile("{.reg .pred done; again: mbarrier." ASSAY_WAIT
               ".parity.shared.b64 done, [%0], %1;"
               "@!done bra again;}" ::"r"(barrier),
               "r"(parity)
               : "memory");
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

ASSAY_INLINE void show_barriers_to_copies() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

ASSAY_INLINE void arrive(Word barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
}

ASSAY_INLINE void arrive_expecting(Word barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

ASSAY_INLINE void copy_in_bulk(Word to, const void* from, int bytes, Word barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(to),
      "l"(from), "r"(bytes), "r"(barrier)
      : "memory");
}

/// Keeps the compiler from moving a use of registers that the tensor cores own across this point.
template <int kCount>
ASSAY_INLINE void pin(Word (&registers)[kCount]) {
  ASSAY_UNROLL
  for (Word& it : registers) asm volatile("" : "+r"(it)::"memory");
}

ASSAY_INLINE void open_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
ASSAY_INLINE void close_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
ASSAY_INLINE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

// The instruction names every one of its sums.
#define ASSAY_NAMES_8 "%6,%7,%8,%9"
#define ASSAY_NAMES_32 \
  ASSAY_NAMES_8        \
  ",%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21"
#define ASSAY_NAMES_64 \
  ASSAY_NAMES_32       \
  ",%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37"
#define ASSAY_NAMES_128                                                                      \
  ASSAY_NAMES_64                                                                             \
  ",%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59" \
  ",%60,%61,%62,%63,%64,%65,%66,%67,%68,%69"
#define ASSAY_NAMES_256                                                                        \
  ASSAY_NAMES_128                                                                              \
  ",%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91"   \
  ",%92,%93,%94,%95,%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110"    \
  ",%111,%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128" \
  ",%129,%130,%131,%132,%133"
#define ASSAY_SUMS_8(i) "+r"(sums[i]), "+r"(sums[i + 1]), "+r"(sums[i + 2]), "+r"(sums[i + 3])
#define ASSAY_SUMS_32(i) \
  ASSAY_SUMS_8(i), ASSAY_SUMS_8(i + 4), ASSAY_SUMS_8(i + 8), ASSAY_SUMS_8(i + 12)
#define ASSAY_SUMS_64(i) ASSAY_SUMS_32(i), ASSAY_SUMS_32(i + 16)
#define ASSAY_SUMS_128(i) ASSAY_SUMS_64(i), ASSAY_SUMS_64(i + 32)
#define ASSAY_SUMS_256(i) ASSAY_SUMS_128(i), ASSAY_SUMS_128(i + 64)

#define ASSAY_WGMMA(tokens, types, options)                                                  \
  asm volatile(                                                                              \
      "{.reg .pred adds; setp.ne.b32 adds, %5, 0;"                                           \
      "wgmma.mma_async.sync.aligned.m64n" #tokens types " {" ASSAY_NAMES_##tokens            \
      "}, {%0,%1,%2,%3}, %4, adds" options ";}"                                              \
      : "+r"(left[0]), "+r"(left[1]), "+r"(left[2]), "+r"(left[3]), "+l"(right), "+r"(adds), \
        ASSAY_SUMS_##tokens(0))
#define ASSAY_WGMMA_FOR(tokens)                                                              \
  if constexpr (kTokens == tokens) {                                                         \
    if constexpr (kOperand == kBFloat16) ASSAY_WGMMA(tokens, "k16.f32.bf16.bf16", ",1,1,0"); \
    if constexpr (kOperand == kFloat16) ASSAY_WGMMA(tokens, "k16.f32.f16.f16", ",1,1,0");    \
    if constexpr (kOperand == kFloat8) ASSAY_WGMMA(tokens, "k32.f32.e4m3.e4m3", ",1,1");     \
    if constexpr (kOperand == kInt8) ASSAY_WGMMA(tokens, "k32.s32.s8.s8", "");               \
  }

/// As multiply_add(), but by four warps, in the background, and with `kTokens` columns in shared
/// memory. Unless it `adds`, the sums start from zero.
template <Element kOperand, int kTokens>
ASSAY_INLINE void start_product(Word* sums, Word* left, std::uint64_t right, Word adds) {
  ASSAY_WGMMA_FOR(8);
  ASSAY_WGMMA_FOR(32);
  ASSAY_WGMMA_FOR(64);
  ASSAY_WGMMA_FOR(128);
  ASSAY_WGMMA_FOR(256);
}

#else

ASSAY_INLINE void copy_16_bytes(Word to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

ASSAY_INLINE void arrive_after_copies(Word barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
}

/// Four matrices of 8 rows of 16 bytes, as operands. Each lane names one row.
ASSAY_INLINE uint4 load_matrices(Word row) {
  uint4 words;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "r"(row)
               : "memory");
  return words;
}

#endif

}  // namespace assay::cuda
