#pragma once

// Multiplies one block of a panel by a tile of tokens in shared memory.

#include "backend/cuda/kernels/widen.cuh"

namespace assay::cuda {

ASSAY_INLINE Word shared_address(const void* pointer) {
  return static_cast<Word>(__cvta_generic_to_shared(pointer));
}

/// A thread's sums, as bits. Sum i is for its half i / 2 % 2 and this token.
ASSAY_INLINE int token_of_sum(int thread, int i) { return i / 4 * 8 + thread % 4 * 2 + i % 2; }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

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

/// Keeps the compiler from moving a use of registers that the tensor cores own across this point.
template <int kCount>
ASSAY_INLINE void pin(Word (&registers)[kCount]) {
  ASSAY_UNROLL
  for (Word& it : registers) asm volatile("" : "+r"(it)::"memory");
}

/// Adds to `sums`, or replaces them if `fresh`. `meanwhile` runs while the tensor cores work.
template <Element kOperand, int kTokens, class Meanwhile>
ASSAY_INLINE void multiply_block(Word (&sums)[kTokens / 2], bool fresh, Operands& weights,
                                 const std::byte* tokens, const Meanwhile& meanwhile) {
  // Rows of 128 swizzled bytes, with 1,024 bytes from one group of 8 to the next.
  constexpr std::uint64_t kLayout = 1ULL << 62 | (1024ULL / 16) << 32 | 1 << 16;
  pin(weights);
  pin(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  ASSAY_UNROLL
  for (int step = 0; step < kBlockSteps; ++step) {
    Word* left = weights + 4 * step;
    std::uint64_t right = kLayout | ((shared_address(tokens) & 0x3FFFF) / 16 + 2 * step);
    Word adds = step > 0 || !fresh;
    ASSAY_WGMMA_FOR(8)
    ASSAY_WGMMA_FOR(32)
    ASSAY_WGMMA_FOR(64)
    ASSAY_WGMMA_FOR(128)
    ASSAY_WGMMA_FOR(256)
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  meanwhile();
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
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
      Word right[4];
      asm volatile(
          "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
          : "=r"(right[0]), "=r"(right[1]), "=r"(right[2]), "=r"(right[3])
          : "r"(shared_address(tokens) + swizzled(token + lane % 8, 32 * step + lane / 8 * 16))
          : "memory");
      multiply_add<kOperand>(sums + token / 2, weights + 4 * step, right[0], right[1]);
      multiply_add<kOperand>(sums + token / 2, weights + 4 * step + 4, right[2], right[3]);
    }
  }
}

#endif

}  // namespace assay::cuda
