#pragma once

/// Compiles a function, and all that it calls, for each of x86's vector widths; the processor's own
/// is chosen at start-up. Every width gives the same bits as long as no floating-point sum is left
/// to the compiler to reorder, so these functions hold no `omp simd reduction`.
///
/// Clang cannot clone templates. Sanitized builds keep the baseline, which is how that is tested.
#if defined(__x86_64__) && defined(__gnu_linux__) && !defined(__clang__) && \
    !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define ASSAY_VECTORIZED \
  [[gnu::flatten, gnu::target_clones("default", "arch=x86-64-v3", "arch=x86-64-v4")]]
#else
#define ASSAY_VECTORIZED
#endif
