// Causal attention. A warp takes a tile of queries through pages of the cache, which it loads
// straight into operands. Each page gets a softmax of its own and the pages are merged in order,
// so it makes no difference whether one warp does that or `merge_pages`.

#include <cfloat>

#include "backend/cuda/kernels/heads.cuh"
#include "backend/cuda/kernels/widen.cuh"

namespace assay::cuda {
namespace {

/// The weights 2^(score - exponent) of some positions add up to `total`. The exponent is the
/// highest score rounded up, so that moving to another one is exact.
struct Mass {
  float exponent = -FLT_MAX;
  float total = 0;
};

/// Adds a later mass to an earlier one. If either is empty the other's sums keep their bits.
class Merge {
 public:
  ASSAY_INLINE Merge(Mass& held, Mass next) {
    const float exponent = fmaxf(held.exponent, next.exponent);
    held_ = power_of_two(held.exponent - exponent);
    next_ = power_of_two(next.exponent - exponent);
    held = {exponent, (*this)(held.total, next.total)};
  }

  ASSAY_INLINE float operator()(float held, float next) const {
    return fmaf(next, next_, held * held_);
  }

 private:
  static ASSAY_INLINE float power_of_two(float exponent) {
    return __int_as_float(static_cast<int>(fmaxf(0, exponent + 127)) << 23);
  }

  float held_;
  float next_;
};

/// One octet as four pairs of operands, or zeros if it is not `wanted`.
template <Element kCodes, int kWidth, Element kOperand>
ASSAY_INLINE uint4 read_octet(const std::byte* head, int index, bool wanted) {
  constexpr HeadLayout kLayout{kCodes, kWidth};
  constexpr int kBits = bits_of(kCodes);
  const std::byte* address = head + index * kBits;
  if constexpr (kCodes == kBFloat16) {
    return wanted ? load<uint4>(address) : uint4{};
  } else {
    uint2 codes{};
    if (wanted) codes = kBits == 8 ? load<uint2>(address) : uint2{load<Word>(address)};
    float scale = (codes.x & 0x7F) == 0x7F ? nanf("") : 1;  // An fp8 key is NaN all through.
    if constexpr (kLayout.has_scales()) {
      constexpr int kScales = kLayout.code_bytes();
      const Word bits = wanted ? load<std::uint16_t>(head + kScales + 2 * index) : 0;
      scale = lowest_number<kBFloat16>(bits);
    }
    const auto scales = bits_as<Pair<kOperand>>(pack_pair<kOperand>(scale, scale));
    const auto pair = [&](int i) {
      const Word nibbles = (codes.x >> 8 * i & 0xFF) ^ 0x88;
      const Word spread =
          kBits == 4 ? nibbles * 0x1001 : __byte_perm(codes.x, codes.y, 0x202 * i + 0x100);
      return bits_as<Word>(
          __hmul2(widen_pair<kOperand, kCodes>(spread, bits_as<Pair<kOperand>>(0)), scales));
    };
    return {pair(0), pair(1), pair(2), pair(3)};
  }
}

/// A lane has two of the tile's queries, 8 apart: its halves.
template <Element kCodes, int kWidth>
class TileAttention {
 public:
  ASSAY_INLINE TileAttention(const AttendArguments& arguments, const QueryTile& tile)
      : a_(arguments), pages_(a_.pages + tile.first_page) {
    const Heads& heads = a_.heads;
    const int group = heads.query_heads / heads.kv_heads;
    last_position_ = a_.positions[(tile.first + tile.count - 1) / group];
    to_base2_ = static_key_scale(heads, kv_head()) * 1.44269504F * rsqrtf(heads.width);
    ASSAY_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int within = lane() / 4 + 8 * half;
      const int query = tile.first + min(within, tile.count - 1);
      const int head = query / group * heads.query_heads + kv_head() * group + query % group;
      positions_[half] = a_.positions[query / group];
      heads_[half] = within < tile.count ? head : -1;
      queries_[half] = reinterpret_cast<const uint4*>(a_.queries) +
                       static_cast<std::size_t>(head) * (kWidth / kOctet) + lane() % 4;
    }
  }

  ASSAY_INLINE void run(int piece) {
    const int pages = last_position_ / kSlots + 1;
    if (piece >= pages) return;
    const int end = a_.pieces == 1 ? pages : piece + 1;
    prefetch(piece);
#pragma unroll 1
    for (int page = piece; page < end; ++page) {
      if (page + 1 < end) prefetch(page + 1);
      attend(page);
    }
    ASSAY_UNROLL
    for (int half = 0; half < 2; ++half) {
      if (heads_[half] < 0) continue;
      const std::size_t head = heads_[half];
      if (a_.pieces == 1) {
        const float scale = static_value_scale(a_.heads, kv_head());
        write(half, a_.output + head * a_.heads.width, a_.heads.width,
              [&](float sum) { return sum / masses_[half].total * scale; });
      } else {
        float* partial = a_.partials + (head * a_.pieces + piece) * kPartialFloats;
        write(half, partial, kWidth, [](float sum) { return sum; });
        if (lane() % 4 == 0) *reinterpret_cast<Mass*>(partial + kWidth) = masses_[half];
      }
    }
  }

 private:
  static constexpr int kPartialFloats = HeadLayout{kCodes, kWidth}.partial_floats();
  static constexpr int kHeadBytes = HeadLayout{kCodes, kWidth}.bytes();
  using Weights = Word[kSlots / 16][4];

  static ASSAY_INLINE int lane() { return threadIdx.x % kWarpThreads; }
  static ASSAY_INLINE int kv_head() { return blockIdx.y; }

  ASSAY_INLINE const std::byte* head_in(int page) const {
    return pages_[page] + head_offset(a_.heads, kv_head());
  }

  ASSAY_INLINE void prefetch(int page) const {
    const std::byte* head = head_in(page);
    ASSAY_UNROLL
    for (int line = 0; line < kHeadBytes; line += 128 * kWarpThreads) {
      prefetch_line(head + min(line + 128 * lane(), kHeadBytes - 1));
    }
  }

  ASSAY_INLINE void attend(int page) {
    const std::byte* head = head_in(page);
    __builtin_assume(__isGlobal(head));
    const int last_slot = last_position_ - page * kSlots;
    Word scores[kSlots / 8][4]{};
    // Codes with scales take too many registers to be loaded all at once.
#pragma unroll(kCodes == kInt4 ? 1 : kWidth / 32)
    for (int part = 0; part < kWidth / 32; ++part) {
      // Queries are loaded for each page anew: there are no registers left to keep them in.
      const uint4 one = __ldca(queries_[0] + 4 * part);
      const uint4 other = __ldca(queries_[1] + 4 * part);
      const Word queries[8]{one.x, other.x, one.y, other.y, one.z, other.z, one.w, other.w};
      ASSAY_UNROLL
      for (int first = 0; first < kSlots; first += 8) {
        const uint4 key = read_octet<kCodes, kWidth, kFloat16>(
            head, key_octet(kWidth, first, 4 * part) + lane(), first + lane() / 4 <= last_slot);
        multiply_add<kFloat16>(scores[first / 8], queries, key.x, key.y);
        multiply_add<kFloat16>(scores[first / 8], queries + 4, key.z, key.w);
      }
    }

    Weights weights;
    const float exponents[2]{weigh(scores, 0, page, weights), weigh(scores, 1, page, weights)};
    Word totals[4]{};  // Of the weights as rounded, so that a lone one cancels.
    const Word ones = pack_pair<kBFloat16>(1, 1);
    ASSAY_UNROLL
    for (const auto& step : weights) multiply_add<kBFloat16>(totals, step, ones, ones);
    const Merge merges[2]{{masses_[0], {exponents[0], __uint_as_float(totals[0])}},
                          {masses_[1], {exponents[1], __uint_as_float(totals[2])}}};

    ASSAY_UNROLL
    for (int part = 0; part < kWidth / 64; ++part) {
      Word sums[kOctet][4]{};
      sum_values(head, last_slot, part, weights, sums);
      ASSAY_UNROLL
      for (int i = 0; i < 4 * kOctet; ++i) {
        float& held = sums_[part][i % 4][i / 4];
        held = merges[i % 4 / 2](held, __uint_as_float(sums[i / 4][i % 4]));
      }
    }
  }

  /// Turns one half's scores into weights, and returns their exponent.
  ASSAY_INLINE float weigh(const Word (&scores)[kSlots / 8][4], int half, int page,
                           Weights& weights) const {
    const int visible = positions_[half] - page * kSlots - lane() % 4 * 2;
    float scaled[kSlots / 4];
    float exponent = Mass().exponent;
    ASSAY_UNROLL
    for (int i = 0; i < kSlots / 4; ++i) {
      const float score = __uint_as_float(scores[i / 2][2 * half + i % 2]) * to_base2_;
      scaled[i] = i / 2 * 8 + i % 2 <= visible ? score : -INFINITY;
      exponent = fmaxf(exponent, scaled[i]);
    }
    exponent = fmaxf(exponent, __shfl_xor_sync(kWholeWarp, exponent, 1));
    exponent = ceilf(fmaxf(exponent, __shfl_xor_sync(kWholeWarp, exponent, 2)));
    ASSAY_UNROLL
    for (int i = 0; i < kSlots / 8; ++i) {
      weights[i / 2][i % 2 * 2 + half] = pack_pair<kBFloat16>(exp2f(scaled[2 * i] - exponent),
                                                              exp2f(scaled[2 * i + 1] - exponent));
    }
    return exponent;
  }

  /// Of 64 dimensions. An operand pairs one dimension of two slots, so octets are interleaved.
  static ASSAY_INLINE void sum_values(const std::byte* head, int last_slot, int part,
                                      const Weights& weights, Word (&sums)[kOctet][4]) {
    ASSAY_UNROLL
    for (int step = 0; step < kSlots / 16; ++step) {
      Word values[4][4];
      ASSAY_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int slot = 16 * step + i / 2 * 8 + i % 2;
        const uint4 octet = read_octet<kCodes, kWidth, kBFloat16>(
            head, value_octet(kWidth, slot, 8 * part) + lane(), slot + lane() % 4 * 2 <= last_slot);
        values[i][0] = octet.x, values[i][1] = octet.y;
        values[i][2] = octet.z, values[i][3] = octet.w;
      }
      ASSAY_UNROLL
      for (int i = 0; i < kOctet; ++i) {
        const Word own = i % 2 ? 0x7632 : 0x5410;
        multiply_add<kBFloat16>(sums[i], weights[step],
                                __byte_perm(values[0][i / 2], values[1][i / 2], own),
                                __byte_perm(values[2][i / 2], values[3][i / 2], own));
      }
    }
  }

  template <class Finish>
  ASSAY_INLINE void write(int half, float* to, int width, const Finish& finish) const {
    ASSAY_UNROLL
    for (int i = 0; i < kWidth / 16; ++i) {
      const int dimension = i / 4 * 64 + lane() % 4 * 16 + i % 4 * 4;
      const float* sums = sums_[i / 4][2 * half + i % 4 / 2] + i % 2 * 4;
      if (dimension >= width) continue;
      const float4 four{finish(sums[0]), finish(sums[1]), finish(sums[2]), finish(sums[3])};
      auto* pairs = reinterpret_cast<float2*>(to + dimension);
      if (width % 4 == 0) {
        *reinterpret_cast<float4*>(pairs) = four;
      } else {
        pairs[0] = {four.x, four.y};
        if (dimension + 2 < width) pairs[1] = {four.z, four.w};
      }
    }
  }

  const AttendArguments& a_;
  const std::byte* const* pages_;
  int last_position_;
  float to_base2_;
  int positions_[2];
  int heads_[2];  ///< Counted through all rows of the output, or -1.
  const uint4* queries_[2];
  Mass masses_[2];
  float sums_[kWidth / 64][4][kOctet]{};  ///< Two octets for each half.
};

template <Element kCodes, int kWidth>
ASSAY_INLINE void attend(const AttendArguments& a) {
  release_next_kernel();
  await_last_kernel();
  const int warp = blockIdx.x * kAttentionWarps + threadIdx.x / kWarpThreads;
  // Late tiles see the most pages, so they go first.
  const int tile = a.tile_count - 1 - warp / a.pieces;
  if (tile >= 0) TileAttention<kCodes, kWidth>(a, a.tiles[tile]).run(warp % a.pieces);
}

}  // namespace

#define ASSAY_ATTEND(name, codes, width)                                      \
  ASSAY_KERNEL(attend_##name##_##width, AttendArguments, kAttentionThreads) { \
    attend<codes, width>(a);                                                  \
  }

ASSAY_ATTEND(bfloat16, kBFloat16, 64)
ASSAY_ATTEND(bfloat16, kBFloat16, 128)
ASSAY_ATTEND(fp8, kFloat8, 64)
ASSAY_ATTEND(fp8, kFloat8, 128)
ASSAY_ATTEND(int8, kInt8, 64)
ASSAY_ATTEND(int8, kInt8, 128)
ASSAY_ATTEND(int4, kInt4, 64)
ASSAY_ATTEND(int4, kInt4, 128)

/// A thread block has one head (y) of one row (x), and a thread one dimension.
ASSAY_KERNEL(merge_pages, AttendArguments, kWidestHead) {
  release_next_kernel();
  await_last_kernel();
  const Heads& heads = a.heads;
  const std::size_t head = std::size_t{blockIdx.x} * heads.query_heads + blockIdx.y;
  const int stride = heads.layout.partial_floats();
  const float* partials = a.partials + head * a.pieces * stride;
  const int pages = a.positions[blockIdx.x] / kSlots + 1;
  constexpr int kAtOnce = 16;
  Mass mass;
  float sum = 0;
  for (int first = 0; first < pages; first += kAtOnce) {
    float2 masses[kAtOnce];
    float sums[kAtOnce];
    ASSAY_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const float* partial = partials + min(first + i, pages - 1) * stride;
      masses[i] = *reinterpret_cast<const float2*>(partial + heads.layout.width);
      sums[i] = partial[threadIdx.x];
    }
    ASSAY_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i < pages) sum = Merge(mass, {masses[i].x, masses[i].y})(sum, sums[i]);
    }
  }
  const int kv_head = blockIdx.y / (heads.query_heads / heads.kv_heads);
  a.output[head * heads.width + threadIdx.x] =
      sum / mass.total * static_value_scale(heads, kv_head);
}

}  // namespace assay::cuda
