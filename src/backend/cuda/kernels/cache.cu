// Gives queries and keys their norm and RoPE, and writes keys and values to the cache.
// A warp has one query head of a token, or one key-value head.

#include "backend/cuda/kernels/heads.cuh"

namespace assay::cuda {
namespace {

constexpr int kPerLane = kWidestHead / 2 / kWarpThreads;

ASSAY_INLINE int lane() { return threadIdx.x % kWarpThreads; }

/// Dimension i pairs with i + width / 2.
ASSAY_INLINE void turn(const StoreArguments& a, const float* head, bool is_key, int position,
                       float* turned) {
  const int half = a.heads.width / 2;
  float2 pairs[kPerLane];
  float squares = 0;
  ASSAY_UNROLL
  for (int j = 0, i = lane(); j < kPerLane; ++j, i += kWarpThreads) {
    pairs[j] = i < half ? float2{head[i], head[half + i]} : float2{};
    squares += pairs[j].x * pairs[j].x + pairs[j].y * pairs[j].y;
  }
  const float epsilon = is_key ? a.key_epsilon : a.query_epsilon;
  const float norm = a.gains ? 1 / sqrtf(warp_sum(squares) / a.heads.width + epsilon) : 1;
  ASSAY_UNROLL
  for (int j = 0, i = lane(); j < kPerLane; ++j, i += kWarpThreads) {
    if (i >= half) break;
    auto [x, y] = pairs[j];
    if (a.gains) {
      const float* gains = a.gains + (is_key ? a.heads.width : 0);
      x *= norm * gains[i];
      y *= norm * gains[half + i];
    }
    // The angle is rounded to float32, as transformers rounds it, and then reduced exactly.
    constexpr double kHalfTurns = 0.318309886183790671538;
    const double angle = (position * a.frequencies[i]) * kHalfTurns;
    float sine = 0;
    float cosine = 0;
    sincospif(static_cast<float>(angle - 2 * rint(angle / 2)), &sine, &cosine);
    turned[i] = fmaf(-y, sine, x * cosine);
    turned[half + i] = fmaf(x, sine, y * cosine);
  }
}

/// Rounds one octet of a head as CacheFormat describes, and writes it at `index`.
ASSAY_INLINE void write_octet(const StoreArguments& a, const float* head, int octet, bool is_key,
                              float scale, bool finite, std::byte* page, int index) {
  const HeadLayout layout = a.heads.layout;
  if (layout.has_scales()) {
    const int group = a.group;
    const int first = octet * kOctet / group * group;
    float largest = 0;
    for (int i = first; i < min(first + group, a.heads.width); ++i) {
      largest = fmaxf(largest, fabsf(head[i]));
    }
    scale = __bfloat162float(__float2bfloat16(largest / (layout.codes == kInt8 ? 127 : 7)));
  }
  // A value that is not finite would spoil tokens that do not attend to it, so the key says so.
  const float fault = is_key ? nanf("") : 0;
  float numbers[kOctet];
  ASSAY_UNROLL
  for (int i = 0; i < kOctet; ++i) {
    numbers[i] = head[octet * kOctet + i];
    if (layout.codes != kBFloat16) numbers[i] = scale > 0 ? numbers[i] / scale : 0;
    const float top = layout.codes == kInt8 ? 127 : 7;
    if (layout.has_scales()) numbers[i] = truncf(fminf(fmaxf(numbers[i], -top), top));
    if (!finite) numbers[i] = fault;
  }
  std::byte* to = page + index * bits_of(layout.codes);
  if (layout.codes == kBFloat16) {
    store(to, is_key ? pack_octet<kFloat16>(numbers) : pack_octet<kBFloat16>(numbers));
  }
  if (layout.codes == kFloat8) store(to, pack_octet<kFloat8>(numbers));
  if (layout.codes == kInt8) store(to, pack_octet<kInt8>(numbers));
  if (layout.codes == kInt4) store(to, pack_octet<kInt4>(numbers));
  if (layout.has_scales()) {
    store(page + layout.code_bytes() + 2 * index, __float2bfloat16(finite ? scale : fault));
  }
}

}  // namespace

ASSAY_KERNEL(store_heads, StoreArguments, kAttentionThreads) {
  __shared__ float staged[kAttentionWarps][2][kWidestHead];
  auto& [turned, value] = staged[threadIdx.x / kWarpThreads];
  const Heads& heads = a.heads;
  release_next_kernel();
  for (int i = lane(); i < kWidestHead; i += kWarpThreads) turned[i] = value[i] = 0;
  __syncwarp();
  await_last_kernel();

  const int head = blockIdx.y * kAttentionWarps + threadIdx.x / kWarpThreads;
  const int kv_head = head - heads.query_heads;
  if (kv_head >= heads.kv_heads) return;
  const NewToken token = a.tokens[blockIdx.x];
  const std::size_t heads_before =
      std::size_t{blockIdx.x} * (heads.query_heads + 2 * heads.kv_heads);
  const float* input = a.qkv + (heads_before + head) * heads.width;
  for (int i = lane(); kv_head >= 0 && i < heads.width; i += kWarpThreads) {
    value[i] = input[heads.kv_heads * heads.width + i];
  }
  turn(a, input, kv_head >= 0, token.position, turned);
  __syncwarp();

  const int width = heads.layout.width;
  if (kv_head < 0) {
    if (token.row < 0) return;
    auto* query = reinterpret_cast<__half*>(a.queries) +
                  (static_cast<std::size_t>(token.row) * heads.query_heads + head) * width;
    for (int i = lane(); i < width; i += kWarpThreads) query[i] = __float2half(turned[i]);
    return;
  }

  constexpr float kLargestKey = 65504;
  bool finite = true;
  for (int i = lane(); i < width; i += kWarpThreads) {
    finite &= fabsf(turned[i]) <= kLargestKey && fabsf(value[i]) < 1e38F;
  }
  finite = __all_sync(kWholeWarp, finite);
  const bool is_key = lane() < kWarpThreads / 2;
  const int octet = lane() % (kWarpThreads / 2);
  const int slot = token.position % kSlots;
  if (octet * kOctet >= width) return;
  write_octet(a, is_key ? turned : value, octet, is_key,
              is_key ? static_key_scale(heads, kv_head) : static_value_scale(heads, kv_head),
              finite, token.page + head_offset(heads, kv_head),
              is_key ? key_octet(width, slot, octet) : value_octet(width, slot, octet));
}

}  // namespace assay::cuda
