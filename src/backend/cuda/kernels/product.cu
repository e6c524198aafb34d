// The matrix product. A thread block has a tile of tokens (x), one or two panels (y), and one slice
// of the columns or all of them (z). Whatever the tile, a sum takes the same steps in the same
// order.

#include "backend/cuda/kernels/pipeline.cuh"

namespace assay::cuda {
namespace {

ASSAY_INLINE float silu(float x) { return __fdividef(x, 1 + __expf(fminf(-x, 80))); }

template <Element kOperand, bool kWidens, int kTokens>
class Product {
 public:
  static constexpr int kPanels = panels_in_tile(kTokens);

  ASSAY_INLINE Product(const ProductArguments& arguments, std::byte* shared)
      : a_(arguments),
        shared_(shared),
        block_bytes_(a_.weights.layout.bytes()),
        stage_bytes_(stage_bytes(a_.weights.layout, kTokens)),
        pipeline_(shared + a_.stages * stage_bytes_, a_.stages),
        first_(blockIdx.z * a_.slice_blocks),
        count_(gridDim.z == 1 ? a_.weights.blocks
                              : min(a_.slice_blocks, a_.weights.blocks - first_)) {}

  ASSAY_INLINE void run() {
    start();
    const float scale = a_.weights.scales[finished_row()];
    const float bias = a_.weights.bias[finished_row()];
    if (threadIdx.x < kTokens) {
      token_scales()[threadIdx.x] = a_.token_scales[blockIdx.x * kTokens + threadIdx.x];
    }

    Sums total{};
    if constexpr (kOperand == kInt8 || kTokens == 256) {  // These never have several slices.
      sum_slice(0, count_, total);
    } else {
      for (int first = 0; first < count_; first += a_.slice_blocks) {
        Sums slice{};
        sum_slice(first, min(first + a_.slice_blocks, count_), slice);
        ASSAY_UNROLL
        for (int i = 0; i < kSums; ++i) total[i] = add(total[i], slice[i]);
      }
    }
    __syncthreads();
    if (gridDim.z == 1 || collect_slices(total)) finish(total, scale, bias);
  }

 private:
  static constexpr int kSums = kTokens / 2;
  static constexpr int kRows = kPanels * kPanelRows;
  static constexpr int kThreads = kPanels * kPanelThreads;
  static constexpr int kTokenBytes = kTokens * kBlockBytes;
  static constexpr int kScaleBytes = kOperand == kFloat8 ? 4 * kTokens : 0;
  using Sums = Word[kSums];

  static ASSAY_INLINE Word add(Word one, Word other) {
    if constexpr (kOperand == kInt8) return one + other;
    return __float_as_uint(__uint_as_float(one) + __uint_as_float(other));
  }

  static ASSAY_INLINE int thread() { return threadIdx.x % kPanelThreads; }
  static ASSAY_INLINE int own_panel() { return kPanels == 1 ? 0 : threadIdx.x / kPanelThreads; }
  static ASSAY_INLINE int finished_row() { return blockIdx.y * kRows + threadIdx.x % kRows; }

  ASSAY_INLINE std::byte* tokens_in(int stage) const { return shared_ + stage * stage_bytes_; }
  /// The activations' scales lie where a further panel would.
  ASSAY_INLINE std::byte* panel_in(int stage, int panel) const {
    return tokens_in(stage) + kTokenBytes + panel * block_bytes_;
  }
  ASSAY_INLINE float* token_scales() const {
    return reinterpret_cast<float*>(tokens_in(a_.stages) + control_bytes(0));
  }
  ASSAY_INLINE const std::byte* weights_at(int panel, int block) const {
    const std::size_t index = (blockIdx.y * kPanels + panel) * a_.weights.blocks + first_ + block;
    return a_.weights.data + index * block_bytes_;
  }

  ASSAY_INLINE void copy_weights(int stage, int block) const {
    ASSAY_UNROLL
    for (int panel = 0; panel < kPanels; ++panel) {
      pipeline_.copy(stage, panel_in(stage, panel), weights_at(panel, block), block_bytes_);
    }
  }

  ASSAY_INLINE void copy_tokens(int stage, int block) const {
    const std::size_t row =
        encoded_row(kTokens, a_.weights.blocks, blockIdx.x * kTokens, first_ + block);
    pipeline_.copy(stage, tokens_in(stage), a_.encoded + row * kBlockBytes, kTokenBytes);
    if constexpr (kScaleBytes > 0) {
      pipeline_.copy(stage, panel_in(stage, kPanels), a_.block_scales + row, kScaleBytes);
    }
    pipeline_.seal(stage, kTokenBytes + kPanels * block_bytes_ + kScaleBytes);
  }

  /// Weights do not depend on the last kernel, so they are on their way before it ends.
  ASSAY_INLINE void start() const {
    release_next_kernel();
    const int stages = Pipeline::copies() ? min(a_.stages, count_) : 0;
    for (int stage = 0; stage < stages; ++stage) copy_weights(stage, stage);
    await_last_kernel();
    for (int stage = 0; stage < stages; ++stage) copy_tokens(stage, stage);
  }

  /// Into the stage of the block before this one, which the other warps are done with by now.
  ASSAY_INLINE void refill(int block) const {
    const int wanted = block - 1 + a_.stages;
    if (Pipeline::copies() && block > 0 && wanted < count_) {
      pipeline_.await_read(last_turn_);
      copy_weights(last_turn_.stage, wanted);
      copy_tokens(last_turn_.stage, wanted);
    }
    __syncwarp();
  }

  ASSAY_INLINE void sum_slice(int first, int end, Sums& sums) {
    _Pragma("unroll 1") for (int block = first; block < end; ++block) {
      pipeline_.await_filled(turn_);
      Operands weights;
      read_block<kOperand, kWidens>(a_.weights.layout, panel_in(turn_.stage, own_panel()), thread(),
                                    weights);
      const auto meanwhile = [&] { refill(block); };
      if constexpr (kOperand == kFloat8) {
        Sums unscaled;
        multiply_block<kOperand, kTokens>(unscaled, true, weights, tokens_in(turn_.stage),
                                          meanwhile);
        add_scaled(unscaled, sums);
      } else {
        multiply_block<kOperand, kTokens>(sums, false, weights, tokens_in(turn_.stage), meanwhile);
      }
      pipeline_.mark_read(turn_);
      last_turn_ = turn_;
      turn_.advance(a_.stages);
    }
  }

  /// The tensor cores keep only 14 bits of a sum of fp8 products, so each block is added apart.
  ASSAY_INLINE void add_scaled(const Sums& unscaled, Sums& sums) const {
    const std::byte* block = panel_in(turn_.stage, own_panel());
    const float rows[2]{block_scale(a_.weights.layout, block, thread(), 0),
                        block_scale(a_.weights.layout, block, thread(), 1)};
    ASSAY_UNROLL
    for (int i = 0; i < kSums; i += 2) {
      const auto tokens =
          load<float2>(panel_in(turn_.stage, kPanels) + 4 * token_of_sum(thread(), i));
      const auto add = [&](int sum, float token) {
        sums[sum] = __float_as_uint(fmaf(__uint_as_float(unscaled[sum]), rows[i / 2 % 2] * token,
                                         __uint_as_float(sums[sum])));
      };
      add(i, tokens.x);
      add(i + 1, tokens.y);
    }
  }

  /// Leaves this slice's sums for the others. The last to arrive adds them all, and returns true.
  ASSAY_INLINE bool collect_slices(Sums& sums) const {
    constexpr int kFours = kSums / 4;
    const std::size_t tile = blockIdx.y * gridDim.x + blockIdx.x;
    uint4* partials =
        static_cast<uint4*>(a_.partials) + tile * gridDim.z * kFours * kThreads + threadIdx.x;
    ASSAY_UNROLL
    for (int i = 0; i < kFours; ++i) {
      __stcg(partials + (blockIdx.z * kFours + i) * kThreads,
             {sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]});
    }
    __syncthreads();
    bool last = false;
    if (threadIdx.x == 0) {
      __threadfence();
      last = atomicInc(a_.arrivals + tile, gridDim.z - 1) == gridDim.z - 1;
      __threadfence();
    }
    if (!__syncthreads_or(last)) return false;

    ASSAY_UNROLL
    for (Word& sum : sums) sum = 0;
#pragma unroll(kFours < 8 ? 8 / kFours : 1)
    for (int slice = 0; slice < gridDim.z; ++slice) {
      ASSAY_UNROLL
      for (int i = 0; i < kFours; ++i) {
        const uint4 four = __ldcg(partials + (slice * kFours + i) * kThreads);
        Word* own = sums + 4 * i;
        own[0] = add(own[0], four.x), own[1] = add(own[1], four.y);
        own[2] = add(own[2], four.z), own[3] = add(own[3], four.w);
      }
    }
    return true;
  }

  /// The sums cross the stages' memory, after which a thread has one row and a warp adjacent ones.
  ASSAY_INLINE void finish(const Sums& sums, float scale, float bias) const {
    auto* crossed = reinterpret_cast<Word(*)[crossed_words(kTokens)]>(shared_);
    ASSAY_UNROLL
    for (int i = 0; i < kSums; ++i) {
      const int row = own_panel() * kPanelRows + panel_row(thread(), i / 2 % 2);
      crossed[token_of_sum(thread(), i)][row] = sums[i];
    }
    __syncthreads();

    const bool paired = a_.store == Store::kSwiglu;
    const int column = finished_row() >> paired;
    const bool stores = column < a_.weights.outputs && !(paired && threadIdx.x % 2);
    const int tokens = min(kTokens, a_.tokens - static_cast<int>(blockIdx.x) * kTokens);
    float* outputs = a_.output + std::size_t{blockIdx.x} * kTokens * a_.output_width + column;
    const auto for_each_token = [&](const auto& put) {
#pragma unroll(kTokens > 32 ? 8 : 1)
      for (int token = threadIdx.x / kRows; token < tokens; token += kThreads / kRows) {
        const Word bits = crossed[token][threadIdx.x % kRows];
        const float sum = kOperand == kInt8 ? static_cast<int>(bits) : __uint_as_float(bits);
        put(outputs[token * a_.output_width], fmaf(sum, scale * token_scales()[token], bias));
      }
    };
    if (paired) {
      for_each_token([&](float& output, float gate) {
        const float gated = silu(gate) * __shfl_down_sync(kWholeWarp, gate, 1);
        if (stores) output = gated;
      });
    } else if (!stores) {
      return;
    } else if (a_.store == Store::kAdd) {  // The only writer, but this way it need not wait.
      for_each_token([](float& output, float value) { atomicAdd(&output, value); });
    } else if (a_.store == Store::kReplace) {
      for_each_token([](float& output, float value) { output = value; });
    } else {
      for_each_token([](float& output, float value) { output = silu(output) * value; });
    }
  }

  const ProductArguments& a_;
  std::byte* shared_;
  int block_bytes_;
  int stage_bytes_;
  Pipeline pipeline_;
  int first_;  ///< Blocks are counted from here.
  int count_;
  Turn turn_;
  Turn last_turn_;
};

}  // namespace

#define ASSAY_PRODUCT(name, operand, widens, tokens)             \
  ASSAY_KERNEL(product_##name##_##tokens, ProductArguments,      \
               panels_in_tile(tokens) * kPanelThreads) {         \
    Product<operand, widens, tokens>(a, dynamic_shared()).run(); \
  }
#define ASSAY_PRODUCTS(tokens)                             \
  ASSAY_PRODUCT(bfloat16, kBFloat16, false, tokens)        \
  ASSAY_PRODUCT(float16, kFloat16, false, tokens)          \
  ASSAY_PRODUCT(int8, kInt8, false, tokens)                \
  ASSAY_PRODUCT(widened_bfloat16, kBFloat16, true, tokens) \
  ASSAY_PRODUCT(widened_float16, kFloat16, true, tokens)   \
  ASSAY_PRODUCT(widened_int8, kInt8, true, tokens)

ASSAY_PRODUCTS(8)
ASSAY_PRODUCTS(32)
ASSAY_PRODUCTS(64)

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
ASSAY_PRODUCTS(128)
ASSAY_PRODUCT(bfloat16, kBFloat16, false, 256)
ASSAY_PRODUCT(float16, kFloat16, false, 256)
ASSAY_PRODUCT(int8, kInt8, false, 256)
ASSAY_PRODUCT(widened_int8, kInt8, true, 256)
ASSAY_PRODUCT(fp8, kFloat8, false, 8)
ASSAY_PRODUCT(fp8, kFloat8, false, 32)
ASSAY_PRODUCT(fp8, kFloat8, false, 64)
ASSAY_PRODUCT(fp8, kFloat8, false, 128)
#endif

}  // namespace assay::cuda
