#pragma once

// src/backend/cuda/kernels/ptx.cuh, as NVIDIA's PTX manual describes its instructions. Copies and
// products finish at once, and sums are exact before they are rounded.

#include <vector>

#include "base/error.h"
#include "emulator/built_ins.cuh"
#include "quant/element.h"

#define ASSAY_INLINE inline
#define ASSAY_UNROLL

#define ASSAY_KERNEL(name, Arguments, most_threads)                                    \
  void name(const Arguments& a);                                                       \
  const bool has_##name = emulator::add_kernel(#name, [](const std::byte* arguments) { \
    if (blockDim.x > (most_threads)) fail("too many threads for " #name);              \
    name(*reinterpret_cast<const Arguments*>(arguments));                              \
  });                                                                                  \
  void name(const Arguments& a)

namespace assay::cuda {

using Word = std::uint32_t;
using enum Element;

inline std::byte* dynamic_shared() { return emulator::shared_memory(); }
inline Word shared_address(const void* pointer) {
  return static_cast<const std::byte*>(pointer) - dynamic_shared();
}

template <class T>
T& shared_at(Word address) {
  return *reinterpret_cast<T*>(dynamic_shared() + address);
}

inline void prefetch_line(const void*) {}

/// 32 bytes of a row or column as numbers. `word(k)` gives 4 of them.
template <Element kOperand, class WordAt>
auto numbers_in(const WordAt& word) {
  constexpr int kBits = bits_of(kOperand);
  static const std::vector<float> table = [] {
    std::vector<float> all(1 << kBits);
    for (Word code = 0; code < all.size(); ++code) {
      widen(kOperand, reinterpret_cast<const std::byte*>(&code), {&all[code], 1});
    }
    return all;
  }();
  std::array<float, 256 / kBits> numbers;
  for (int i = 0; i < 256 / kBits; ++i) {
    numbers[i] = table[word(i * kBits / 32) >> i * kBits % 32 & ((1 << kBits) - 1)];
  }
  return numbers;
}

/// Adds to a lane's sums for `columns`. Word k of a row is in the lane k % 4 of its four, and a
/// lane's registers alternate between its two rows.
template <Element kOperand, class WordOf>
void add_products(Word* sums, const std::array<emulator::Words, 32>& left, int columns,
                  const WordOf& word_of_column) {
  const auto row = [&](int half) {
    return numbers_in<kOperand>(
        [&](int k) { return left[own_lane() / 4 * 4 + k % 4][k / 4 * 2 + half]; });
  };
  const std::array rows{row(0), row(1)};
  for (int i = 0; i < columns / 2; ++i) {
    const int index = i / 4 * 8 + own_lane() % 4 * 2 + i % 2;
    const auto column = numbers_in<kOperand>([&](int k) { return word_of_column(index, k); });
    double sum = 0;
    for (std::size_t k = 0; k < column.size(); ++k) sum += double{rows[i / 2 % 2][k]} * column[k];
    sums[i] = kOperand == kInt8 ? sums[i] + static_cast<int>(sum)
                                : __float_as_uint(__uint_as_float(sums[i]) + sum);
  }
}

template <Element kOperand>
void multiply_add(Word* sums, const Word* left, Word right_low, Word right_high) {
  const auto& lanes = meet_warp({left[0], left[1], left[2], left[3], right_low, right_high});
  add_products<kOperand>(sums, lanes, 8,
                         [&](int column, int k) { return lanes[4 * column + k % 4][4 + k / 4]; });
}

template <Element kOperand, int kTokens>
void start_product(Word* sums, Word* left, std::uint64_t right, Word adds) {
  if (right >> 62 != 1) fail("only the swizzle of 128 bytes is emulated");
  const Word start = (right & 0x3FFF) * 16;
  const Word stride = (right >> 32 & 0x3FFF) * 16;
  if (!adds) std::fill_n(sums, kTokens / 2, 0);
  const auto& lanes = meet_warp({left[0], left[1], left[2], left[3]});
  add_products<kOperand>(sums, lanes, kTokens, [&](int column, int k) {
    const Word address = start + column / 8 * stride + column % 8 * 128 + 4 * k;
    return shared_at<Word>(address ^ (address >> 7 & 7) << 4);
  });
}

inline void pin(const Word*) {}
inline void open_products() {}
inline void close_products() {}
inline void await_products() {}

inline uint4 load_matrices(Word row) {
  const auto& rows = meet_warp({row});
  const auto word = [&](int matrix) {
    return shared_at<Word>(rows[8 * matrix + own_lane() / 4][0] + own_lane() % 4 * 4);
  };
  return {word(0), word(1), word(2), word(3)};
}

struct Barrier {
  std::int32_t bytes;
  std::uint16_t pending;
  std::uint16_t count : 15;
  std::uint16_t parity : 1;

  void update(int arrivals, int more_bytes) {
    emulator::note_change();
    pending -= arrivals;
    bytes += more_bytes;
    if (pending == 0 && bytes == 0) *this = {0, count, count, !parity};
  }
};

inline void start_barrier(Word barrier, std::uint16_t count) {
  shared_at<Barrier>(barrier) = {0, count, count, 0};
}
inline void show_barriers_to_copies() {}
inline void arrive_expecting(Word barrier, int bytes) {
  shared_at<Barrier>(barrier).update(1, bytes);
}
inline void arrive(Word barrier) { arrive_expecting(barrier, 0); }
inline void arrive_after_copies(Word barrier) { arrive(barrier); }

inline void await_phase(Word barrier, Word parity) {
  while (shared_at<Barrier>(barrier).parity == parity) emulator::yield();
}

inline void copy_16_bytes(Word to, const void* from) {
  shared_at<uint4>(to) = *static_cast<const uint4*>(from);
}

inline void copy_in_bulk(Word to, const void* from, int bytes, Word barrier) {
  if (bytes % 16 != 0) fail("a bulk copy of {} bytes", bytes);
  for (int i = 0; i < bytes; i += 16)
    copy_16_bytes(to + i, static_cast<const std::byte*>(from) + i);
  shared_at<Barrier>(barrier).update(0, -bytes);
}

}  // namespace assay::cuda
