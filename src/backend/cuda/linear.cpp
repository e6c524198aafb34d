#include "backend/cuda/linear.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "backend/cuda/arguments.h"
#include "backend/cuda/formats.h"
#include "backend/cuda/packing.h"
#include "backend/cuda/tiling.h"

namespace assay::cuda {
namespace {

using Parts = std::span<const LinearSpec::Part>;

/// Panels go to the device this many bytes at a time.
constexpr std::size_t kPackingBytes = 64 << 20;

bool share_a_product(const LinearSpec::Part& one, const LinearSpec::Part& other) {
  const auto key = [](const Matrix& it) {
    return std::tie(it.format, it.rotation, it.input, it.column_order);
  };
  return key(one.matrix) == key(other.matrix);
}

std::span<const float> rotation_factors(const Matrix& matrix) {
  if (!matrix.rotation) return {};
  return matrix.rotation->factors(Rotation::Side::kActivations);
}

/// The norm's gain times the rotation's first factors, in the order of the stored columns.
std::vector<float> input_factors(const Matrix& matrix, const std::optional<RmsNorm>& norm) {
  std::vector<float> factors(std::from_range, rotation_factors(matrix));
  if (!norm) return factors;
  factors.resize(matrix.columns, 1);
  for (std::size_t i = 0; i < matrix.columns; ++i) {
    factors[i] *= norm->gain[matrix.column_order.empty() ? i : matrix.column_order[i]];
  }
  return factors;
}

/// Parts that read the same encoding of the input: one launch to encode, and one to multiply.
class Product {
 public:
  Product(Parts parts, const std::optional<RmsNorm>& norm, Store store, std::size_t first_column,
          LinearContext& context)
      : context_(context),
        store_(store),
        first_column_(first_column),
        factors_(context.queue, input_factors(parts[0].matrix, norm)),
        rotation_factors_(context.queue, rotation_factors(parts[0].matrix)),
        tail_factors_(context.queue, parts[0].matrix.rotation
                                         ? parts[0].matrix.rotation->tail_factors()
                                         : std::span<const float>()),
        order_(context.queue, parts[0].matrix.column_order) {
    const Matrix& matrix = parts[0].matrix;
    if (const auto why = objection(matrix.format, matrix.columns, device().info()))
      fail("{}", *why);
    load_weights(parts, block_layout(matrix.format, device().info()));

    const Coding& coding = matrix.format.activations;
    encoding_ = {.factors = factors_.data(),
                 .order = order_.data(),
                 .width = static_cast<int>(matrix.columns),
                 .blocks = weights_.blocks,
                 .norm_epsilon = norm ? norm->epsilon : -1,
                 .operand = weights_.layout.operand,
                 .element = coding.element,
                 .scale = coding.scale,
                 .group = static_cast<int>(coding.block.columns),
                 .zero_points = coding.zero_points,
                 .is_static = matrix.format.static_input,
                 .static_scale = matrix.input.scale,
                 .static_zero_point = matrix.input.zero_point};
    if (const Rotation* rotation = matrix.rotation.get()) {
      encoding_.transform = {tail_factors_.data(), static_cast<int>(rotation->width()),
                             static_cast<int>(rotation->window())};
    }
    encode_kernel_ = device().kernel("encode");
  }

  std::size_t outputs() const { return weights_.outputs; }

  void apply(Rows input, Rows output) {
    const Tiling tiling =
        tile_product(weights_.layout, panels_, weights_.blocks, input.count, device().info());
    const std::size_t tokens = std::size_t{tiling.token_tiles} * tiling.tile;
    EncodeArguments encoding = encoding_;
    encoding.input = input.data;
    encoding.encoded = context_.encoded.reserve(tokens * weights_.blocks * kBlockBytes);
    encoding.block_scales = context_.block_scales.reserve<float>(tokens * weights_.blocks);
    encoding.token_scales = context_.token_scales.reserve<float>(tokens);
    encoding.tile = tiling.tile;
    context_.queue.add(launch_for_rows(encode_kernel_, input.count), encoding);

    const ProductArguments product{weights_,
                                   encoding.encoded,
                                   encoding.block_scales,
                                   encoding.token_scales,
                                   output.data + first_column_,
                                   context_.partials.reserve(tiling.partial_bytes()),
                                   context_.arrivals.reserve<unsigned>(tiling.tiles()),
                                   output.width,
                                   static_cast<int>(input.count),
                                   store_,
                                   tiling.slice_blocks,
                                   tiling.stages};
    context_.queue.add({product_kernel(tiling.tile),
                        {tiling.token_tiles, tiling.row_tiles, tiling.splits},
                        tiling.threads(),
                        tiling.shared_bytes},
                       product);
  }

  void look_up(std::span<const Token> tokens, Rows output) {
    const LookUpArguments arguments{weights_,
                                    context_.tokens.hold(tokens),
                                    rotation_factors_.data(),
                                    order_.data(),
                                    output.data,
                                    encoding_.transform,
                                    output.width};
    context_.queue.add(launch_for_rows(device().kernel("look_up"), tokens.size()), arguments);
  }

 private:
  Device& device() { return context_.queue.device(); }

  void load_weights(Parts parts, const BlockLayout& layout) {
    const Packer packer(parts, store_ == Store::kSwiglu, layout);
    panels_ = packer.panels();
    const std::size_t rows = panels_ * kPanelRows;
    const std::size_t panel_bytes = packer.panel_bytes();
    std::vector<float> scales_and_bias(2 * rows);
    memory_ = device().allocate(panels_ * panel_bytes + sizeof(float) * scales_and_bias.size());

    const std::size_t at_once = std::clamp<std::size_t>(kPackingBytes / panel_bytes, 1, panels_);
    std::byte* staging = context_.packing.reserve(at_once * panel_bytes);
    for (std::size_t first = 0; first < panels_; first += at_once) {
      const std::size_t count = std::min(at_once, panels_ - first);
      context_.pool.for_each(count, [&](std::size_t index, int /*worker*/) {
        float* scales = &scales_and_bias[(first + index) * kPanelRows];
        packer.pack(first + index, {staging + index * panel_bytes, panel_bytes}, scales,
                    scales + rows);
      });
      device().copy(memory_.get() + first * panel_bytes, staging, count * panel_bytes);
    }
    auto* scales = reinterpret_cast<float*>(memory_.get() + panels_ * panel_bytes);
    device().copy(scales, scales_and_bias.data(), std::span(scales_and_bias).size_bytes());
    weights_ = {memory_.get(),
                scales,
                scales + rows,
                layout,
                static_cast<int>(packer.blocks()),
                static_cast<int>(packer.outputs())};
  }

  /// The number of threads sets the order of a norm's sum, so it follows from the width alone.
  Launch launch_for_rows(const void* kernel, std::size_t rows) const {
    constexpr std::size_t kMostThreads = 512;  // More would need a multiprocessor to themselves.
    const std::size_t columns = std::size_t(weights_.blocks) * weights_.layout.columns();
    return {kernel,
            {static_cast<unsigned>(rows), 1, 1},
            static_cast<unsigned>(std::min(round_up(columns / 8, kWarpThreads), kMostThreads)),
            static_cast<unsigned>(encoder_shared_bytes(columns))};
  }

  const void* product_kernel(int tile) {
    const void*& kernel = product_kernels_[tile];
    if (kernel) return kernel;
    return kernel = device().kernel(fmt::format("product_{}{}_{}",
                                                weights_.layout.widens() ? "widened_" : "",
                                                name_of(weights_.layout.operand), tile));
  }

  LinearContext& context_;
  Store store_;
  std::size_t first_column_;
  Constants<float> factors_;
  Constants<float> rotation_factors_;
  Constants<float> tail_factors_;
  Constants<std::uint32_t> order_;
  Memory memory_{nullptr, nullptr};
  std::size_t panels_ = 0;
  Weights weights_{};
  EncodeArguments encoding_{};
  const void* encode_kernel_ = nullptr;
  std::map<int, const void*> product_kernels_;
};

class CudaLinear final : public Linear {
 public:
  CudaLinear(const LinearSpec& spec, LinearContext& context) {
    using Output = LinearSpec::Output;
    std::size_t column = 0;
    for (const Parts parts : spec.parts | std::views::chunk_by(share_a_product)) {
      Store store = spec.output == Output::kAccumulate ? Store::kAdd : Store::kReplace;
      if (spec.output == Output::kSwiglu && parts.size() == 2) store = Store::kSwiglu;
      if (spec.output == Output::kSwiglu && !products_.empty()) store = Store::kGate;
      products_.emplace_back(parts, spec.norm, store, column, context);
      if (spec.output != Output::kSwiglu) column += products_.back().outputs();
    }
  }

  void apply(Rows input, Rows output) override {
    if (input.count == 0) return;
    for (Product& product : products_) product.apply(input, output);
  }

  void look_up(std::span<const Token> tokens, Rows output) override {
    products_.front().look_up(tokens, output);
  }

 private:
  std::vector<Product> products_;
};

}  // namespace

std::unique_ptr<Linear> make_linear(const LinearSpec& spec, LinearContext& context) {
  return std::make_unique<CudaLinear>(spec, context);
}

}  // namespace assay::cuda
