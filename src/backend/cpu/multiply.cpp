#include "backend/cpu/multiply.h"

#include <algorithm>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/multiply.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {
namespace {

/// How far ahead of a single tile its weights are fetched.
constexpr std::size_t kPrefetchDistance = 4096;

struct Float16Panel {
  static constexpr std::size_t kGroupBytes = kGroupWords * kVectorBytes;

  const std::byte* next;

  HWY_INLINE void begin_group() {}
  HWY_INLINE Step even() { return odd(); }
  HWY_INLINE Step odd() {
    const auto halves = hn::BitCast(hn::ScalableTag<hwy::float16_t>(), load_words(next));
    next += kVectorBytes;
    return {hn::BitCast(kWords, hn::PromoteLowerTo(kF32, halves)),
            hn::BitCast(kWords, hn::PromoteUpperTo(kF32, halves))};
  }
};

/// Widens 4-bit levels to the bytes that an int8 panel would hold.
struct Int4Panel {
  static constexpr std::size_t kGroupBytes = (1 + kGroupWords) * kVectorBytes;
  static_assert(kGroupWords * sizeof(Word) == kGroup);

  const std::byte* next;
  Step steps;
  Step bases;
  Step levels;

  HWY_INLINE void begin_group() {
    const Words grids = load_words(next);
    next += kVectorBytes;
    // Each lane picks among its own four bytes; an index with the top bit set picks zero.
    const Words own =
        hn::Mul(hn::And(hn::Iota(kWords, 0), hn::Set(kWords, 3)), hn::Set(kWords, 0x04040404));
    const auto pick = [&](Word bytes) HWY_ATTR {
      return hn::TableLookupBytesOr0(grids, hn::Add(own, hn::Set(kWords, bytes)));
    };
    steps = {pick(0x80008000), pick(0x80028002)};
    bases = {pick(0x01010101), pick(0x03030303)};
  }
  HWY_INLINE Step even() {
    levels = {load_words(next), load_words(next + kVectorBytes)};
    next += 2 * kVectorBytes;
    return widen(levels);
  }
  HWY_INLINE Step odd() const {
    return widen({hn::ShiftRight<4>(levels.low), hn::ShiftRight<4>(levels.high)});
  }

  HWY_INLINE Step widen(Step nibbles) const {
    return {widen(nibbles.low, steps.low, bases.low), widen(nibbles.high, steps.high, bases.high)};
  }
  // No byte carries into its neighbour, so 16-bit arithmetic does two at a time.
  static HWY_INLINE Words widen(Words nibbles, Words step, Words base) {
    const auto masked = hn::BitCast(kU16, hn::And(nibbles, hn::Set(kWords, 0x0F0F0F0F)));
    return hn::Add(hn::BitCast(kWords, hn::Mul(masked, hn::BitCast(kU16, step))), base);
  }
};

void widen_panel(const std::byte* source, std::size_t chunks, std::byte* destination) {
  Int4Panel panel{source};
  const auto append = [&](Step step) HWY_ATTR {
    store_words(step.low, destination);
    store_words(step.high, destination + kVectorBytes);
    destination += 2 * kVectorBytes;
  };
  for (std::size_t word = 0; word < chunks * kChunkWords; word += kGroupWords) {
    panel.begin_group();
    for (std::size_t pair = 0; pair < kGroupWords / 2; ++pair) {
      append(panel.even());
      append(panel.odd());
    }
  }
}

HWY_INLINE Floats silu(Floats x) {
  const Floats exponent = hn::Mul(x, hn::Set(kF32, -std::numbers::log2e_v<float>));
  return hn::Div(x, hn::Add(hn::Set(kF32, 1), exp2(hn::Min(exponent, hn::Set(kF32, 126)))));
}

/// Scales the sums of a tile, adds the bias and stores them.
template <bool kInteger, Store kStore>
void finish_tile(const Product& product, std::size_t first, std::size_t rows,
                 const TileSums& sums) {
  const PackedMatrix& matrix = product.matrix;
  const float* scales = matrix.scales(product.panel, kPanelWidth);
  const std::size_t columns = matrix.rows;
  const Rows output = product.output;
  const RowScale* row_scales = product.input.scales;

  for (std::size_t lane = 0; lane < kPanelWidth; lane += kLanes) {
    const std::size_t column = product.panel * kPanelWidth + lane;
    const Floats bias = matrix.bias ? hn::Load(kF32, matrix.bias + column) : hn::Zero(kF32);
    const Floats scale = kInteger ? hn::Load(kF32, scales + lane) : hn::Zero(kF32);
    for (std::size_t row = first; row < first + rows; ++row) {
      const Words sum = load_words(sums.rows[row - first] + lane);
      Floats result;
      if constexpr (kInteger) {
        const Words exact = hn::Sub(sum, hn::Set(kWords, row_scales[row].offset));
        result = hn::MulAdd(hn::ConvertTo(kF32, hn::BitCast(kI32, exact)),
                            hn::Mul(scale, hn::Set(kF32, row_scales[row].scale)), bias);
      } else {
        result = hn::Add(hn::BitCast(kF32, sum), bias);
      }
      if constexpr (kStore != Store::kReplace) {
        const Floats held = load_padded(output[row], column, columns);
        result = kStore == Store::kAdd ? hn::Add(held, result) : hn::Mul(silu(held), result);
      }
      store_clipped(result, output[row], column, columns);
    }
  }
}

template <class Dot, class Panel = PlainPanel>
void multiply_tiles(const Product& product, const std::byte* weights) {
  constexpr bool kInteger = std::is_same_v<Dot, Int8Dot>;
  constexpr std::array kFinish{&finish_tile<kInteger, Store::kReplace>,
                               &finish_tile<kInteger, Store::kAdd>,
                               &finish_tile<kInteger, Store::kGate>};
  const PackedMatrix& matrix = product.matrix;
  // Several tiles over one panel bring in the next between them.
  const std::size_t tiles = divide_up(product.end - product.begin, kTileRows);
  const std::size_t pairs = matrix.chunks * kChunkWords / 2;
  Lookahead ahead{
      matrix.panel(product.panel) + (tiles == 1 ? kPrefetchDistance : matrix.panel_bytes),
      divide_up(matrix.panel_bytes, pairs * tiles)};
  if (tiles == 1) ahead.stride = kPairBytes<Panel>;

  for (std::size_t first = product.begin; first < product.end; first += kTileRows) {
    const std::size_t rows = std::min(kTileRows, product.end - first);
    for (std::size_t row = first; row < first + rows; ++row) {
      prefetch_to_write(product.output[row] + product.panel * kPanelWidth,
                        kPanelWidth * sizeof(float));
    }
    TileSums sums;
    multiply_tile<Dot, Panel>(
        rows, product.input.tiles + tiled_offset(kTileRows, matrix.chunks, first, 0), weights,
        matrix.chunks, ahead, sums);
    kFinish[static_cast<int>(product.store)](product, first, rows, sums);
    ahead.start += pairs * ahead.stride;
  }
}

}  // namespace

void multiply_panel(const Product& product, std::byte* staging) {
  const PackedMatrix& matrix = product.matrix;
  const std::byte* weights = matrix.panel(product.panel);
  switch (matrix.format.weights) {
    case Element::kFloat32:
      return multiply_tiles<Float32Dot>(product, weights);
    case Element::kFloat16:
      return multiply_tiles<Float32Dot, Float16Panel>(product, weights);
    case Element::kBFloat16:
      return multiply_tiles<BFloat16Dot>(product, weights);
    case Element::kInt8:
      return multiply_tiles<Int8Dot>(product, weights);
    case Element::kInt4:
      if (product.end - product.begin <= kTileRows) {
        return multiply_tiles<Int8Dot, Int4Panel>(product, weights);
      }
      widen_panel(weights, matrix.chunks, staging);
      return multiply_tiles<Int8Dot>(product, staging);
  }
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace assay::cpu {

HWY_EXPORT(multiply_panel);

void multiply(const Product& product, std::byte* staging) {
  HWY_DYNAMIC_DISPATCH(multiply_panel)(product, staging);
}

}  // namespace assay::cpu
#endif
