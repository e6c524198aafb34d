// The kernels that give each row of activations a thread block.

#include "backend/cuda/kernels/widen.cuh"
#include "quant/scale.h"

namespace assay::cuda {
namespace {

constexpr int kRotationBlock = 64;

/// The log2(kRadix) stages of a Hadamard transform from `stride` up.
template <int kRadix>
ASSAY_INLINE void transform_stages(float* values, int count, int stride) {
  for (int task = threadIdx.x; task < count / kRadix; task += blockDim.x) {
    const int within = task & (stride - 1);
    float* first = values + (task - within) * kRadix + within;
    float own[kRadix];
    ASSAY_UNROLL
    for (int i = 0; i < kRadix; ++i) own[i] = first[i * stride];
    ASSAY_UNROLL
    for (int bit = 1; bit < kRadix; bit *= 2) {
      ASSAY_UNROLL
      for (int i = 0; i < kRadix; ++i) {
        if (i & bit) continue;
        const float difference = own[i] - own[i + bit];
        own[i] += own[i + bit];
        own[i + bit] = difference;
      }
    }
    ASSAY_UNROLL
    for (int i = 0; i < kRadix; ++i) first[i * stride] = own[i];
  }
  __syncthreads();
}

/// A warp takes a block, with two of its values in each lane.
ASSAY_INLINE void transform_within_blocks(float* values, int count) {
#pragma unroll 4
  for (int i = threadIdx.x; i < count / 2; i += blockDim.x) {
    float2& pair = reinterpret_cast<float2*>(values)[i];
    float2 own{pair.x + pair.y, pair.x - pair.y};
    ASSAY_UNROLL
    for (int bit = 1; bit < kWarpThreads; bit *= 2) {
      const float sign = threadIdx.x & bit ? -1 : 1;
      own = {fmaf(own.x, sign, __shfl_xor_sync(kWholeWarp, own.x, bit)),
             fmaf(own.y, sign, __shfl_xor_sync(kWholeWarp, own.y, bit))};
    }
    pair = own;
  }
  __syncthreads();
}

__device__ void transform_across_blocks(float* values, int count) {
  int stride = kRotationBlock;
  for (; 16 * stride < count; stride *= 8) transform_stages<8>(values, count, stride);
  if (16 * stride == count) transform_stages<16>(values, count, stride);
  if (8 * stride == count) transform_stages<8>(values, count, stride);
  if (4 * stride == count) transform_stages<4>(values, count, stride);
  if (2 * stride == count) transform_stages<2>(values, count, stride);
}

ASSAY_INLINE void multiply(float* values, const float* factors, int count) {
#pragma unroll 8
  for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] *= __ldg(factors + i);
  __syncthreads();
}

/// As Rotation::apply(), after its first factors.
ASSAY_INLINE void rotate(const Transform& transform, float* values) {
  transform_within_blocks(values, transform.width);
  transform_across_blocks(values, transform.window);
  if (!transform.tail_factors) return;
  float* tail = values + transform.width - transform.window;
  multiply(tail, transform.tail_factors, transform.window);
  transform_across_blocks(tail, transform.window);
}

/// As Rotation::restore_weights(), before its last factors.
ASSAY_INLINE void rotate_back(const Transform& transform, float* values) {
  if (transform.tail_factors) {
    float* tail = values + transform.width - transform.window;
    transform_across_blocks(tail, transform.window);
    multiply(tail, transform.tail_factors, transform.window);
  }
  transform_across_blocks(values, transform.window);
  transform_within_blocks(values, transform.width);
}

/// Normalizes, rotates and rounds one token, in shared memory.
class Encoder {
 public:
  ASSAY_INLINE Encoder(const EncodeArguments& arguments, float* shared)
      : a_(arguments),
        coding_{a_.element, {1, static_cast<std::size_t>(a_.group)}, a_.scale, a_.zero_points != 0},
        block_columns_(bits_of(a_.operand) == 16 ? kBlockBytes / 2 : kBlockBytes),
        columns_(a_.blocks * block_columns_),
        values_(shared),
        largest_in_groups_(reinterpret_cast<Word*>(shared + columns_)) {}

  ASSAY_INLINE void run() {
    stage();
    if (a_.transform.width > 0) rotate(a_.transform, values_);
    InputScale token;
    if (coding_.quantized()) token = measure();
    if (threadIdx.x == 0) a_.token_scales[blockIdx.x] = token.scale;
    for_each_octet([&](int column, float (&octet)[8]) {
      if (coding_.quantized()) round(column, token, octet);
      write(column, octet);
    });
  }

 private:
  /// Leaves the norm's own factor for later, so that nothing waits for it.
  ASSAY_INLINE void stage() {
    constexpr int kAtOnce = 8;
    const float* input = a_.input + std::size_t{blockIdx.x} * a_.width;
    float squares = 0;
    for (int first = threadIdx.x; first < columns_; first += kAtOnce * blockDim.x) {
      float own[kAtOnce];
      float factors[kAtOnce];
      ASSAY_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        const int column = first + i * blockDim.x;
        const bool exists = column < a_.width;
        own[i] = exists ? input[a_.order ? a_.order[column] : column] : 0;
        factors[i] = exists && a_.factors ? a_.factors[column] : 1;
      }
      ASSAY_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        squares = fmaf(own[i], own[i], squares);
        const int column = first + i * blockDim.x;
        if (column < columns_) values_[column] = own[i] * factors[i];
      }
    }
    if (coding_.grouped()) {
      for (int i = threadIdx.x; i * a_.group < columns_; i += blockDim.x) largest_in_groups_[i] = 0;
    }
    if (a_.norm_epsilon < 0) return __syncthreads();
    squares = over_block(squares, [](float it) { return warp_sum(it); });
    norm_ = 1 / sqrtf(squares / a_.width + a_.norm_epsilon);
  }

  template <class Use>
  ASSAY_INLINE void for_each_octet(const Use& use) const {
    for (int column = 8 * threadIdx.x; column < columns_; column += 8 * blockDim.x) {
      const float4 low = reinterpret_cast<const float4*>(values_ + column)[0];
      const float4 high = reinterpret_cast<const float4*>(values_ + column)[1];
      float octet[8]{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
      ASSAY_UNROLL
      for (float& value : octet) value *= norm_;
      use(column, octet);
    }
  }

  /// The token's scale, which is NaN if a value is not finite. Magnitudes order as their bits do.
  ASSAY_INLINE InputScale measure() const {
    Word largest = 0;
    float low = 0;
    float high = 0;
    for_each_octet([&](int column, float (&octet)[8]) {
      Word own = 0;
      ASSAY_UNROLL
      for (const float value : octet) {
        own = max(own, __float_as_uint(value) & 0x7FFFFFFF);
        low = fminf(low, value);
        high = fmaxf(high, value);
      }
      if (coding_.grouped()) atomicMax(largest_in_groups_ + column / a_.group, own);
      largest = max(largest, own);
    });
    const float magnitude = __uint_as_float(block_max(largest));
    if (!isfinite(magnitude)) return {nanf("")};
    if (a_.is_static) return {a_.static_scale, a_.static_zero_point};
    if (!coding_.zero_points) return scale_for_token(coding_, -magnitude, magnitude);
    const auto most = [](float it) {
      return __uint_as_float(block_max(__float_as_uint(fabsf(it))));
    };
    return scale_for_token(coding_, -most(low), most(high));
  }

  /// A group's scale stays apart for fp8 operands, and goes into any others.
  ASSAY_INLINE void round(int column, InputScale token, float (&octet)[8]) const {
    const Levels levels = input_levels(coding_, token.zero_point);
    float group = 1;
    if (coding_.grouped()) {
      const float largest = __uint_as_float(largest_in_groups_[column / a_.group]);
      group = scale_for(coding_, largest, levels.highest, token.scale);
    }
    const bool apart = a_.operand == kFloat8;
    ASSAY_UNROLL
    for (float& value : octet) {
      value = levels.nearest(value / (group * token.scale)) * (apart ? 1 : group);
    }
    if (apart && column % block_columns_ == 0) a_.block_scales[row_of(column)] = group;
  }

  ASSAY_INLINE std::size_t row_of(int column) const {
    return encoded_row(a_.tile, a_.blocks, blockIdx.x, column / block_columns_);
  }

  ASSAY_INLINE void write(int column, const float (&octet)[8]) const {
    const int within = blockIdx.x % 8;
    const int byte = column % block_columns_ * (kBlockBytes / block_columns_);
    std::byte* to = a_.encoded + (row_of(column) - within) * kBlockBytes + swizzled(within, byte);
    if (a_.operand == kBFloat16) store(to, pack_octet<kBFloat16>(octet));
    if (a_.operand == kFloat16) store(to, pack_octet<kFloat16>(octet));
    if (a_.operand == kFloat8) store(to, pack_octet<kFloat8>(octet));
    if (a_.operand == kInt8) store(to, pack_octet<kInt8>(octet));
  }

  const EncodeArguments& a_;
  Coding coding_;
  int block_columns_;
  int columns_;
  float* values_;
  Word* largest_in_groups_;
  float norm_ = 1;
};

/// Reads a row as the threads of a product that hold it would.
template <Element kOperand>
ASSAY_INLINE void unpack_row(const Weights& weights, int row, float* values) {
  constexpr int kBits = bits_of(kOperand);
  const int half = row % 16 / 8;
  for (int task = threadIdx.x; task < 4 * weights.blocks; task += blockDim.x) {
    const int thread = row % kPanelRows / 16 * kWarpThreads + row % 8 * 4 + task % 4;
    const std::size_t index = row / kPanelRows * weights.blocks + task / 4;
    const std::byte* block = weights.data + index * weights.layout.bytes();
    Operands operands;
    float scale = weights.scales[row];
    if constexpr (kOperand == kFloat8) scale *= block_scale(weights.layout, block, thread, half);
    if (weights.layout.widens()) {
      read_block<kOperand, kOperand != kFloat8>(weights.layout, block, thread, operands);
    } else {
      read_block<kOperand, false>(weights.layout, block, thread, operands);
    }
    ASSAY_UNROLL
    for (int i = 0; i < kThreadRegisters; i += 2) {
      float* to = values + (task / 4 * kBlockBytes + register_byte(thread, i)) * 8 / kBits;
      const Word word = half ? operands[i + 1] : operands[i];
      ASSAY_UNROLL
      for (int j = 0; j < 32 / kBits; ++j)
        to[j] = lowest_number<kOperand>(word >> j * kBits) * scale;
    }
  }
}

}  // namespace

ASSAY_KERNEL(encode, EncodeArguments, kRowThreads) {
  release_next_kernel();
  Encoder encoder(a, reinterpret_cast<float*>(dynamic_shared()));
  await_last_kernel();
  encoder.run();
}

ASSAY_KERNEL(look_up, LookUpArguments, kRowThreads) {
  release_next_kernel();
  await_last_kernel();
  auto* shared_row = reinterpret_cast<float*>(dynamic_shared());
  const int row = a.tokens[blockIdx.x];
  const Element operand = a.weights.layout.operand;
  if (operand == kBFloat16) unpack_row<kBFloat16>(a.weights, row, shared_row);
  if (operand == kFloat16) unpack_row<kFloat16>(a.weights, row, shared_row);
  if (operand == kFloat8) unpack_row<kFloat8>(a.weights, row, shared_row);
  if (operand == kInt8) unpack_row<kInt8>(a.weights, row, shared_row);
  __syncthreads();
  if (a.transform.width > 0) {
    rotate_back(a.transform, shared_row);
    multiply(shared_row, a.factors, a.transform.width);
  }
  for (int i = threadIdx.x; i < a.width; i += blockDim.x) {
    a.output[blockIdx.x * a.width + (a.order ? a.order[i] : i)] = shared_row[i];
  }
}

ASSAY_KERNEL(gather, GatherArguments, kRowThreads) {
  release_next_kernel();
  await_last_kernel();
  const float* from = a.from + a.rows[blockIdx.x] * a.width;
  for (int i = threadIdx.x; i < a.width; i += blockDim.x) a.to[blockIdx.x * a.width + i] = from[i];
}

ASSAY_KERNEL(find_largest, LargestArguments, kRowThreads) {
  release_next_kernel();
  await_last_kernel();
  const float* row = a.rows + blockIdx.x * a.width;
  float best = -INFINITY;
  Word index = 0;
  bool finite = true;
#pragma unroll 16
  for (Word i = threadIdx.x; i < a.width; i += blockDim.x) {
    const float value = row[i];
    finite &= isfinite(value);
    if (value > best) best = value, index = i;
  }
  const Word bits = __float_as_uint(best + 0.0F);
  const Word rank = bits >> 31 ? ~bits : bits | 0x80000000;
  const Word first = ~block_max(rank == block_max(rank) ? ~index : 0);
  finite = __syncthreads_and(finite);
  if (threadIdx.x == 0) a.indices[blockIdx.x] = finite ? static_cast<int>(first) : -1;
}

ASSAY_KERNEL(copy, CopyArguments, kRowThreads) {
  release_next_kernel();
  await_last_kernel();
  const std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < a.pieces) static_cast<uint4*>(a.to)[i] = __ldcv(static_cast<const uint4*>(a.from) + i);
}

}  // namespace assay::cuda
