#include "backend/cpu/encode.h"

#include <algorithm>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/encode.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/round-inl.h"
#include "backend/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {
namespace {

constexpr std::size_t kBlock = Rotation::kBlock;

/// A Hadamard transform across vectors, lane by lane.
template <std::size_t kCount>
HWY_INLINE void transform_vectors(Floats (&vectors)[kCount]) {
  HWY_UNROLL(4)
  for (std::size_t stride = 1; stride < kCount; stride *= 2) {
    HWY_UNROLL(16)
    for (std::size_t i = 0; i < kCount; ++i) {
      if ((i & stride) != 0) continue;
      const Floats difference = hn::Sub(vectors[i], vectors[i + stride]);
      vectors[i] = hn::Add(vectors[i], vectors[i + stride]);
      vectors[i + stride] = difference;
    }
  }
}

/// A Hadamard transform across the lanes of a vector.
class LaneTransform {
 public:
  HWY_INLINE LaneTransform() {
    const Words lane = hn::Iota(kWords, 0);
    HWY_UNROLL(4)
    for (int stage = 0; stage < kStages; ++stage) {
      const Words bit = hn::Set(kWords, 1U << stage);
      signs_[stage] = hn::IfThenElse(hn::RebindMask(kF32, hn::TestBit(lane, bit)),
                                     hn::Set(kF32, -1), hn::Set(kF32, 1));
      partners_[stage] = hn::IndicesFromVec(kF32, hn::Xor(lane, bit));
    }
  }

  HWY_INLINE Floats operator()(Floats vector) const {
    HWY_UNROLL(4)
    for (int stage = 0; stage < kStages; ++stage) {
      vector = hn::MulAdd(vector, signs_[stage], hn::TableLookupLanes(vector, partners_[stage]));
    }
    return vector;
  }

 private:
  static constexpr int kStages = std::countr_zero(kLanes);
  Floats signs_[kStages];
  decltype(hn::IndicesFromVec(kF32, Words())) partners_[kStages];
};

/// The log2(kRadix) stages from `stride` up, in one pass, after multiplying by `factors` if any.
template <std::size_t kRadix>
void transform_stages(float* values, std::size_t count, std::size_t stride, const float* factors) {
  for (std::size_t start = 0; start < count; start += kRadix * stride) {
    for (std::size_t i = start; i < start + stride; i += kLanes) {
      Floats vectors[kRadix];
      HWY_UNROLL(16)
      for (std::size_t j = 0; j < kRadix; ++j) vectors[j] = hn::Load(kF32, values + i + j * stride);
      if (factors) {
        HWY_UNROLL(16)
        for (std::size_t j = 0; j < kRadix; ++j) {
          vectors[j] = hn::Mul(vectors[j], hn::LoadU(kF32, factors + i + j * stride));
        }
      }
      transform_vectors(vectors);
      HWY_UNROLL(16)
      for (std::size_t j = 0; j < kRadix; ++j) hn::Store(vectors[j], kF32, values + i + j * stride);
    }
  }
}

void transform_across_blocks(float* values, std::size_t count, const float* factors) {
  std::size_t stride = kBlock;
  for (; 16 * stride < count; stride *= 8) {
    transform_stages<8>(values, count, stride, std::exchange(factors, nullptr));
  }
  if (16 * stride == count) transform_stages<16>(values, count, stride, factors);
  if (8 * stride == count) transform_stages<8>(values, count, stride, factors);
  if (4 * stride == count) transform_stages<4>(values, count, stride, factors);
  if (2 * stride == count) transform_stages<2>(values, count, stride, factors);
}

/// Multiplies whole blocks by `norm` and `factors`, and transforms each.
HWY_NOINLINE void rotate_blocks(const float* row, std::size_t count, float norm,
                                const float* factors, float* staging) {
  const LaneTransform transform_lanes;
  for (std::size_t start = 0; start < count; start += kBlock) {
    Floats block[kBlock / kLanes];
    HWY_UNROLL(16)
    for (std::size_t j = 0; j < kBlock / kLanes; ++j) {
      const std::size_t column = start + j * kLanes;
      const Floats normed = hn::Mul(hn::LoadU(kF32, row + column), hn::Set(kF32, norm));
      block[j] = transform_lanes(hn::Mul(normed, hn::Load(kF32, factors + column)));
    }
    transform_vectors(block);
    HWY_UNROLL(16)
    for (std::size_t j = 0; j < kBlock / kLanes; ++j) {
      hn::Store(block[j], kF32, staging + start + j * kLanes);
    }
  }
}

/// Normalizes and rotates a row into `staging`, padded to whole blocks.
void stage(const Encoding& encoding, const float* row, std::size_t width, float norm,
           float* staging) {
  const std::size_t padded = encoding.padded_columns();
  const float* factors = encoding.factors.data();
  if (width < padded || encoding.factors.empty()) {
    std::fill(std::copy_n(row, width, staging), staging + padded, 0);
    row = staging;
  }
  if (const Rotation* rotation = encoding.rotation.get()) {
    const std::span<const float> tail = rotation->tail_factors();
    rotate_blocks(row, padded, norm, factors, staging);
    transform_across_blocks(staging, rotation->window(), nullptr);
    transform_across_blocks(staging + padded - tail.size(), tail.size(), tail.data());
    return;
  }
  for (std::size_t i = 0; i < encoding.factors.size(); i += kLanes) {
    const Floats normed = hn::Mul(hn::LoadU(kF32, row + i), hn::Set(kF32, norm));
    hn::Store(hn::Mul(normed, hn::Load(kF32, factors + i)), kF32, staging + i);
  }
}

/// Stores the vectors that `make(byte)` returns as one row of a left operand.
template <class Make>
HWY_INLINE void write_row(std::byte* row, std::size_t chunks, const Make& make) {
  for (std::size_t byte = 0; byte < chunks * kChunkBytes; byte += kVectorBytes) {
    store_words(make(byte), row + tiled_offset(kTileRows, chunks, 0, byte));
  }
}

/// Returns the values in the order of the weights' columns.
float* reorder(const Encoding& encoding, float* values) {
  if (encoding.column_order.empty()) return values;
  float* ordered = values + encoding.padded_columns();
  const auto* order = reinterpret_cast<const std::int32_t*>(encoding.column_order.data());
  for (std::size_t i = 0; i < encoding.padded_columns(); i += kLanes) {
    const Floats gathered = hn::GatherIndex(kF32, values, hn::LoadU(kI32, order + i));
    hn::Store(gathered, kF32, ordered + i);
  }
  return ordered;
}

#if HWY_TARGET == HWY_AVX2
/// Moves the Excess of a vector of codes, which starts at word `first`, to `end`.
HWY_INLINE Words remove_excesses(Words codes, std::size_t first, Excess*& end) {
  const auto pairs = hn::SatWidenMulPairwiseAdd(kI16, hn::Set(kU8, 1), hn::BitCast(kI8, codes));
  const auto overflows = hn::VecFromMask(kI16, hn::Gt(hn::Abs(pairs), hn::Set(kI16, 128)));
  const Words removed =
      hn::And(hn::BitCast(kWords, overflows), hn::And(codes, hn::Set(kWords, 0xFF00FF00)));
  HWY_ALIGN Word words[kLanes];
  store_words(removed, words);
  std::uint64_t lanes = hn::BitsFromMask(kWords, hn::Ne(removed, hn::Zero(kWords)));
  for (; lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    *end++ = {static_cast<std::uint32_t>(first + lane), words[lane]};
  }
  return hn::Xor(codes, removed);
}
#endif

template <class Dot>
RowScale write_integers(const Encoding& encoding, float* values, std::size_t chunks, std::byte* row,
                        [[maybe_unused]] SegmentInput* segments, Excess* excesses) {
  const float scale = token_scale(encoding, values).scale;
  Floats inverse = hn::Set(kF32, 1 / scale);
  if (encoding.static_scale) {  // Only then can a value be out of range.
    round_to_codes(input_levels(encoding.coding, 0), scale, 1, values, encoding.padded_columns());
    inverse = hn::Set(kF32, 1);
  }

  Words offset = hn::Zero(kWords);
  Excess* end = excesses;
  write_row(row, chunks, [&](std::size_t column) HWY_ATTR {
    const auto rounded = [&](std::size_t j) HWY_ATTR {
      const Floats code = hn::Mul(hn::Load(kF32, values + column + j * kLanes), inverse);
      return hn::BitCast(kWords, hn::Add(code, hn::Set(kF32, kRoundingMagic)));
    };
    const Words bytes = hn::BitCast(
        kWords, hn::OrderedTruncate2To(kU8, hn::OrderedTruncate2To(kU16, rounded(0), rounded(1)),
                                       hn::OrderedTruncate2To(kU16, rounded(2), rounded(3))));
    offset = Dot::add(offset, bytes, hn::Set(kWords, kStoredZeros));
#if HWY_TARGET == HWY_AVX2  // A vector holds one segment.
    if (encoding.kernel.kind == Kernel::Kind::kNibbles) {
      const Ints sums = hn::SumsOf4(hn::BitCast(kI8, bytes));
      segments[column / kGridColumns * kTileRows].sum =
          static_cast<float>(hn::ReduceSum(kI32, sums));
    } else if (Dot::kSaturates) {
      return remove_excesses(bytes, column / sizeof(Word), end);
    }
#endif
    return bytes;
  });
  return {scale, static_cast<std::int32_t>(hn::ReduceSum(kWords, offset)), {excesses, end}};
}

void write_floats(Element operand, const float* values, std::size_t chunks, std::byte* row) {
  if (operand == Element::kFloat32) {
    write_row(row, chunks,
              [&](std::size_t byte) HWY_ATTR { return hn::Load(kF32, values + byte / 4); });
    return;
  }
  write_row(row, chunks, [&](std::size_t byte) HWY_ATTR {
    const float* pairs = values + byte / 2;
    return hn::OrderedDemote2To(kBf16, hn::Load(kF32, pairs), hn::Load(kF32, pairs + kLanes));
  });
}

}  // namespace

void encode_rows(const Encoding& encoding, Rows input, std::size_t begin, std::size_t end,
                 float* staging, EncodedRows output) {
  const Kernel kernel = encoding.kernel;
  const std::size_t chunks = kernel.chunks(encoding.columns);
  // Each norm ends in a long wait for a root and a quotient; these waits overlap.
  float norms[kTileRows];
  for (std::size_t row = begin; row < end; ++row) {
    norms[row - begin] =
        encoding.norm_epsilon ? inverse_rms(input[row], input.width, *encoding.norm_epsilon) : 1;
  }
  for (std::size_t row = begin; row < end; ++row) {
    std::byte* destination = output.tiles + tiled_offset(kTileRows, chunks, row, 0);
    for (std::size_t byte = 0; byte < chunks * kChunkBytes; byte += kChunkBytes) {
      prefetch_to_write(destination + tiled_offset(kTileRows, chunks, 0, byte), kChunkBytes);
    }
    if (row + 1 < end) prefetch(input[row + 1], input.width * sizeof(float));
    stage(encoding, input[row], input.width, norms[row - begin], staging);
    float* values = reorder(encoding, staging);

    const std::size_t segment =
        encoding.segments == 0 ? 0 : (row - row % kTileRows) * encoding.segments + row % kTileRows;
    if (kernel.operand == Element::kInt8) {
      output.scales[row] = with_int8_dot([&]<class Dot>(Dot /*dot*/) HWY_ATTR {
        return write_integers<Dot>(encoding, values, chunks, destination, output.segments + segment,
                                   output.excesses + row * encoding.most_excesses());
      });
      continue;
    }
    output.scales[row].scale =
        kernel.kind == Kernel::Kind::kScaled || kernel.operand != encoding.coding.element
            ? round_operands(encoding, values, output.segments + segment)
            : 1;
    write_floats(kernel.operand, values, chunks, destination);
  }
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace assay::cpu {

HWY_EXPORT(encode_rows);

Encoding make_encoding(const Matrix& matrix, const std::optional<RmsNorm>& norm) {
  const Format& format = matrix.format;
  Encoding encoding{.coding = format.activations,
                    .kernel = kernel_for(format, matrix.columns),
                    .columns = stored_columns(format, matrix.columns),
                    .rotation = matrix.rotation,
                    .column_order = matrix.column_order};
  if (has_segment_inputs(format)) {
    encoding.segments = divide_up(encoding.columns, encoding.kernel.segment);
  }
  if (format.static_input) encoding.static_scale = matrix.input;
  std::vector<std::uint32_t>& order = encoding.column_order;
  while (!order.empty() && order.size() < encoding.padded_columns()) order.push_back(order.size());

  if (norm || matrix.rotation) encoding.factors.assign(encoding.padded_columns(), 1);
  if (matrix.rotation) {
    std::ranges::copy(matrix.rotation->factors(Rotation::Side::kActivations),
                      encoding.factors.begin());
  }
  if (norm) {
    encoding.norm_epsilon = norm->epsilon;
    for (std::size_t i = 0; i < matrix.columns; ++i) encoding.factors[i] *= norm->gain[i];
  }
  return encoding;
}

void encode(const Encoding& encoding, Rows input, std::size_t begin, std::size_t end,
            float* staging, EncodedRows output) {
  HWY_DYNAMIC_DISPATCH(encode_rows)(encoding, input, begin, end, staging, output);
}

}  // namespace assay::cpu
#endif
