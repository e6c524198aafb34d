#include "backend/cpu/multiply.h"

#include <algorithm>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/multiply.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/nibble_tile-inl.h"
#include "backend/cpu/panels-inl.h"
#include "backend/cpu/scaled_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {
namespace {

/// How far ahead of a single tile its weights are fetched.
constexpr std::size_t kPrefetchDistance = 8192;

HWY_INLINE Floats silu(Floats x) {
  const Floats exponent = hn::Mul(x, hn::Set(kF32, -std::numbers::log2e_v<float>));
  return hn::Div(x, hn::Add(hn::Set(kF32, 1), exp2(hn::Min(exponent, hn::Set(kF32, 126)))));
}

/// Scales the sums of a tile, adds the bias and stores them.
template <bool kInteger, Store kStore>
void finish_tile(const Product& product, const float* scales, std::size_t first, std::size_t rows,
                 const TileSums& sums) {
  const PackedMatrix& matrix = product.matrix;
  const std::size_t columns = matrix.rows;
  const Rows output = product.output;
  const RowScale* row_scales = product.input.scales;

  for (std::size_t lane = 0; lane < kPanelWidth; lane += kLanes) {
    const std::size_t column = product.panel * kPanelWidth + lane;
    const Floats bias = matrix.bias ? hn::Load(kF32, matrix.bias + column) : hn::Zero(kF32);
    const Floats scale = kInteger ? hn::Load(kF32, scales + lane) : hn::Set(kF32, 1);
    for (std::size_t row = first; row < first + rows; ++row) {
      const Words bits = load_words(sums.rows[row - first] + lane);
      Floats sum = hn::BitCast(kF32, bits);
      if constexpr (kInteger) {
        sum = hn::ConvertTo(
            kF32, hn::BitCast(kI32, hn::Sub(bits, hn::Set(kWords, row_scales[row].offset))));
      }
      Floats result = hn::MulAdd(sum, hn::Mul(scale, hn::Set(kF32, row_scales[row].scale)), bias);
      if constexpr (kStore != Store::kReplace) {
        const Floats held = load_padded(output[row], column, columns);
        result = kStore == Store::kAdd ? hn::Add(held, result) : hn::Mul(silu(held), result);
      }
      store_clipped(result, output[row], column, columns);
    }
  }
}

/// Adds the terms that a tile's left operand lacks.
template <class Reader>
void add_excesses(const Product& product, const Reader& panel, std::size_t first, std::size_t rows,
                  TileSums& sums) {
  for (std::size_t row = 0; row < rows; ++row) {
    Step sum{load_words(sums.rows[row]), load_words(sums.rows[row] + kLanes)};
    for (const Excess& excess : product.input.scales[first + row].excesses) {
      const Words codes = hn::Set(kWords, excess.codes);
      const Step weights = panel.at(excess.word);
      sum = {Int8Dot::add(sum.low, codes, weights.low),
             Int8Dot::add(sum.high, codes, weights.high)};
    }
    store_step(sum, sums.rows[row]);
  }
}

/// One panel's product. `staging` takes its scales, its zero points and, if need be, its codes.
class PanelProduct {
 public:
  PanelProduct(const Product& product, float* staging)
      : product_(product),
        matrix_(product.matrix),
        panel_(matrix_.panel(product.panel)),
        chunks_(matrix_.kernel.chunks(matrix_.columns)),
        scales_(staging),
        zero_points_(scales_ + matrix_.blocks * kPanelWidth) {
    widen_scales();
  }

  /// For the kernels that have one sum for each output.
  template <class Dot, class Reader = PlainPanel>
  void run() const {
    Reader reader{};
    reader.next = codes();
    const auto multiply = [&]<class Actual>(const Actual& right, std::size_t first,
                                            std::size_t rows, Lookahead ahead,
                                            TileSums& sums) HWY_ATTR {
      multiply_tile<Dot, Actual>(rows, left(first), right.next, chunks_, ahead, sums);
      if constexpr (requires { requires Dot::kSaturates; }) {
        add_excesses(product_, right, first, rows, sums);
      }
    };
    run_tiles<Dot>(reader, kPrefetchDistance, multiply);
  }

#if HWY_TARGET == HWY_AVX2
  void run_nibbles() const {
    PackedNibbles reader{};
    reader.next = codes();
    const auto multiply = [&](const auto& right, std::size_t first, std::size_t rows,
                              Lookahead ahead, TileSums& sums) HWY_ATTR {
      const std::span inputs(product_.input.segments + first * groups(), kTileRows * groups());
      multiply_nibble_tile(rows, left(first), right, inputs, ahead, sums);
    };
    run_tiles<NibbleDot>(reader, kPrefetchDistance, multiply);
  }
#endif

  template <class Dot>
  void run_scaled() const {
    switch (matrix_.format.weights.element) {
      case Element::kInt8:
        return run_scaled<Dot>(Int8Panel<Dot>{{{codes()}}});
      case Element::kFloat8:
        return run_scaled<Dot>(Float8Panel<Dot>{{{codes()}}});
      case Element::kInt4:
        return run_scaled<Dot>(NibblePanel<Dot>(codes(), kInt4Table));
      default:
        return run_scaled<Dot>(NibblePanel<Dot>(codes(), kFloat4Table));
    }
  }

 private:
  const std::byte* codes() const { return panel_ + matrix_.codes_offset; }
  std::size_t groups() const { return chunks_ * kChunkWords / kGroupWords; }

  const std::byte* left(std::size_t first) const {
    return product_.input.tiles + tiled_offset(kTileRows, chunks_, first, 0);
  }

  void widen_scales() const {
    const Coding coding = matrix_.format.weights;
    const float factor =
        matrix_.outer_scale * (coding.element == Element::kFloat8 ? kFloat8Factor : 1);
    const std::size_t count = matrix_.blocks * kPanelWidth;
    const std::size_t bytes = unpacked_bytes(coding.scale);
    for (std::size_t i = 0; i < count; i += kPanelWidth) {
      const auto shared = [&]() HWY_ATTR {
        const Words scale = hn::Set(kWords, reinterpret_cast<const Word*>(panel_)[i / kPanelWidth]);
        return Step{scale, scale};
      };
      const Step scales =
          matrix_.shares_scales() ? shared() : widen_step(coding.scale, panel_ + i * bytes);
      store_step(times(scales, factor), scales_ + i);
      if (!coding.zero_points) continue;
      store_step(widen_step(Element::kInt8, panel_ + matrix_.zero_points_offset + i),
                 zero_points_ + i);
    }
  }

  template <class Dot, class Reader>
  void run_scaled(const Reader& reader) const {
    constexpr std::size_t kGroupColumns = kGroupWords * kWordColumns<Dot>;
    const Format& format = matrix_.format;
    const std::size_t columns = matrix_.kernel.segment;
    Segments segments{.count = divide_up(matrix_.columns, columns),
                      .groups = groups(),
                      .groups_each = columns / kGroupColumns,
                      .per_block = divide_up(format.weights.block.columns, columns),
                      .scales = scales_,
                      .zero_points = format.weights.zero_points ? zero_points_ : nullptr};
    const std::size_t distance = kPrefetchDistance + segment_bytes<Reader>(segments);
    run_tiles<Dot>(reader, distance,
                   [&](const auto& right, std::size_t first, std::size_t rows, Lookahead ahead,
                       TileSums& sums) HWY_ATTR {
                     if (has_segment_inputs(format)) {
                       segments.inputs = product_.input.segments + first * segments.count;
                     }
                     multiply_scaled_tile<Dot>(rows, left(first), right, segments, ahead, sums);
                   });
  }

  /// A few rows widen the codes in registers and fetch `distance` ahead. More share one widened
  /// copy, and bring in the next panel between them.
  template <class Dot, class Reader, class Multiply>
  void run_tiles(const Reader& reader, std::size_t distance, const Multiply& multiply) const {
    if (product_.end - product_.begin <= Reader::kMaxRows) {
      prefetch(panel_ + distance, matrix_.codes_offset);
      return for_each_tile<Dot>(reader, {codes() + distance, Reader::kReadBytes}, multiply);
    }
    const auto run_many = [&]<class Actual>(const Actual& right) HWY_ATTR {
      const std::size_t stride = divide_up(matrix_.panel_bytes, reads<Actual>());
      for_each_tile<Dot>(right, {panel_ + matrix_.panel_bytes, stride}, multiply);
    };
    // Widening bfloat16 costs less than reading twice its bytes.
    if constexpr (std::is_same_v<Reader, PlainPanel> || std::is_same_v<Reader, BFloat16Panel>) {
      run_many(reader);
    } else {
      auto* widened = reinterpret_cast<std::byte*>(zero_points_ + matrix_.blocks * kPanelWidth);
      widen_panel(reader, groups(), widened);
      run_many(PlainPanel{{widened}});
    }
  }

  template <class Reader>
  std::size_t reads() const {
    return chunks_ * kChunkWords / Reader::kReadWords;
  }

  /// `whole` is what a lone tile would fetch. Several share it by their rows, and so by their time.
  template <class Dot, class Reader, class Multiply>
  void for_each_tile(const Reader& reader, Lookahead whole, const Multiply& multiply) const {
    constexpr bool kInteger = std::is_base_of_v<Int8Dot, Dot>;
    constexpr std::array kFinish{&finish_tile<kInteger, Store::kReplace>,
                                 &finish_tile<kInteger, Store::kAdd>,
                                 &finish_tile<kInteger, Store::kGate>};
    Lookahead ahead = whole;
    for (std::size_t first = product_.begin; first < product_.end; first += kTileRows) {
      const std::size_t rows = std::min(kTileRows, product_.end - first);
      for (std::size_t row = first; row < first + rows; ++row) {
        prefetch_to_write(product_.output[row] + product_.panel * kPanelWidth,
                          kPanelWidth * sizeof(float));
      }
      ahead.stride = divide_up(whole.stride * rows, product_.end - product_.begin);
      TileSums sums;
      multiply(reader, first, rows, ahead, sums);
      kFinish[static_cast<int>(product_.store)](product_, scales_, first, rows, sums);
      ahead.start += reads<Reader>() * ahead.stride;
    }
  }

  const Product& product_;
  const PackedMatrix& matrix_;
  const std::byte* panel_;
  std::size_t chunks_;
  float* scales_;
  float* zero_points_;
};

}  // namespace

void multiply_panel(const Product& product, float* staging) {
  const Kernel& kernel = product.matrix.kernel;
  const Element weights = product.matrix.format.weights.element;
  const PanelProduct panel(product, staging);
  switch (kernel.kind) {
    case Kernel::Kind::kFloat:
      if (weights == Element::kFloat16) return panel.run<Float32Dot, Float16Panel>();
      if (weights == Element::kBFloat16) return panel.run<BFloat16Dot, BFloat16Panel>();
      return panel.run<Float32Dot>();
    case Kernel::Kind::kNibbles:
#if HWY_TARGET == HWY_AVX2
      return panel.run_nibbles();
#endif
    case Kernel::Kind::kInteger:
      return with_int8_dot([&]<class Dot>(Dot /*dot*/) HWY_ATTR {
        if constexpr (!Dot::kSaturates) {
          if (product.matrix.format.grids) return panel.run<Dot, GridPanel>();
        }
        return weights == Element::kInt4 ? panel.run<Dot, Int4Panel>() : panel.run<Dot>();
      });
    case Kernel::Kind::kScaled:
#if HWY_NATIVE_DOT_BF16
      if (kernel.operand == Element::kBFloat16) return panel.run_scaled<BFloat16Dot>();
#endif
      return panel.run_scaled<Float32Dot>();
  }
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace assay::cpu {

HWY_EXPORT(multiply_panel);

void multiply(const Product& product, float* staging) {
  HWY_DYNAMIC_DISPATCH(multiply_panel)(product, staging);
}

}  // namespace assay::cpu
#endif
