#include "backend/cuda/attention.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "backend/cuda/arguments.h"
#include "backend/cuda/formats.h"

namespace assay::cuda {
namespace {

/// The cache takes memory in slabs of about this size, as their pages are first used.
constexpr std::size_t kSlabBytes = 256 << 20;
/// With fewer tiles than this many for each multiprocessor, each page gets a warp of its own.
constexpr std::size_t kTilesPerMultiprocessor = 7;
constexpr std::size_t kMostPartialBytes = 1 << 30;

class Pages {
 public:
  Pages(Device& device, std::size_t count, std::size_t page_bytes)
      : device_(device),
        count_(count),
        page_bytes_(page_bytes),
        per_slab_(std::bit_floor(std::max<std::size_t>(kSlabBytes / page_bytes, 1))) {}

  std::size_t page_bytes() const { return page_bytes_; }

  std::byte* operator[](PageId page) {
    while (addresses_.size() <= static_cast<std::size_t>(page)) add_slab();
    return addresses_[page];
  }

 private:
  void add_slab() {
    const std::size_t pages = std::min(per_slab_, count_ - addresses_.size());
    if (pages == 0) fail("a page beyond the cache's {} was asked for", count_);
    std::byte* slab = slabs_.emplace_back(device_.allocate(pages * page_bytes_)).get();
    for (std::size_t i = 0; i < pages; ++i) addresses_.push_back(slab + i * page_bytes_);
  }

  Device& device_;
  std::size_t count_;
  std::size_t page_bytes_;
  std::size_t per_slab_;
  std::vector<Memory> slabs_;
  std::vector<std::byte*> addresses_;
};

/// Values that every layer builds anew, and that reach the device only when they have changed.
template <class T>
class Table {
 public:
  explicit Table(Queue& queue) : queue_(queue), memory_(queue) {}

  std::vector<T> values;

  const T* on_device() {
    const auto bytes = std::as_bytes(std::span(values));
    if (std::exchange(failures_, queue_.failures()) != queue_.failures() ||
        !std::ranges::equal(bytes, held_)) {
      held_.clear();  // In case the upload fails.
      address_ = memory_.hold<T>(values);
      held_.assign_range(bytes);
    }
    return address_;
  }

 private:
  const Queue& queue_;
  int failures_ = 0;
  Scratch memory_;
  std::vector<std::byte> held_;
  const T* address_ = nullptr;
};

/// Each layer's `first` values, and then its `second`.
template <class Layer, class First, class Second>
std::vector<float> joined(const std::vector<Layer>& layers, First first, Second second) {
  std::vector<float> all;
  for (const Layer& layer : layers) {
    all.append_range(std::invoke(first, layer));
    all.append_range(std::invoke(second, layer));
  }
  return all;
}

class CudaAttention final : public Attention {
 public:
  CudaAttention(const AttentionSpec& spec, Queue& queue)
      : spec_(spec),
        queue_(queue),
        layout_(head_layout(spec.shape, spec.cache.format)),
        pages_(queue.device(), spec.cache.pages, cache_page_bytes(spec.shape, spec.cache.format)),
        frequencies_(queue, spec.rope_frequencies),
        gains_(queue, joined(
                          spec.head_norms, [](const HeadNorms& it) { return it.query.gain; },
                          [](const HeadNorms& it) { return it.key.gain; })),
        static_scales_(queue, joined(spec.cache_scales, &CacheScales::keys, &CacheScales::values)),
        store_kernel_(queue.device().kernel("store_heads")),
        attend_kernel_(queue.device().kernel(
            fmt::format("attend_{}_{}", name_of(layout_.codes), layout_.width))),
        merge_kernel_(queue.device().kernel("merge_pages")) {}

  void apply(std::size_t layer, const Batch& batch, Rows qkv, Queries queries,
             Rows output) override {
    const AttentionShape& shape = spec_.shape;
    const float* scales = static_scales_.data();
    const Heads heads{layout_,
                      static_cast<int>(shape.query_heads),
                      static_cast<int>(shape.kv_heads),
                      static_cast<int>(shape.head_width),
                      static_cast<int>(layer),
                      scales ? scales + layer * 2 * shape.kv_heads : nullptr};
    plan(batch, queries);
    const std::size_t rows = positions_.values.size();
    std::byte* turned = queries_.reserve(rows * shape.query_heads * layout_.width * 2);
    store(heads, qkv, turned);
    if (rows > 0) attend(heads, turned, output);
  }

  void copy_page(PageId from, PageId to) override {
    queue_.copy(pages_[to], pages_[from], pages_.page_bytes());
  }

 private:
  void plan(const Batch& batch, Queries queries) {
    const int group = static_cast<int>(spec_.shape.queries_per_kv_head());
    tokens_.values.clear();
    positions_.values.clear();
    tiles_.values.clear();
    page_table_.values.clear();
    const auto rows = [&] { return static_cast<int>(positions_.values.size()); };
    for (const Segment& segment : batch.segments) {
      const int end = segment.position + segment.tokens;
      const int first_queried = end - (queries == Queries::kAll ? segment.tokens : segment.outputs);
      const int first_query = rows() * group;
      for (int position = segment.position; position < end; ++position) {
        tokens_.values.push_back({pages_[segment.pages[position / kPageTokens]], position,
                                  position >= first_queried ? rows() : -1});
        if (position >= first_queried) positions_.values.push_back(position);
      }
      for (int query = first_query; query < rows() * group; query += kTileQueries) {
        tiles_.values.push_back(
            {query, std::min(kTileQueries, rows() * group - query), page_table_.values.size()});
      }
      for (const PageId page : segment.pages.first(divide_up(end, kPageTokens))) {
        page_table_.values.push_back(pages_[page]);
      }
    }
  }

  void store(const Heads& heads, Rows qkv, std::byte* turned) {
    const HeadNorms* norms = spec_.head_norms.empty() ? nullptr : &spec_.head_norms[heads.layer];
    const auto warps =
        static_cast<unsigned>(divide_up(heads.query_heads + heads.kv_heads, kAttentionWarps));
    const StoreArguments arguments{heads,
                                   qkv.data,
                                   tokens_.on_device(),
                                   frequencies_.data(),
                                   norms ? gains_.data() + heads.layer * 2 * heads.width : nullptr,
                                   turned,
                                   norms ? norms->query.epsilon : 0,
                                   norms ? norms->key.epsilon : 0,
                                   spec_.cache.format ? spec_.cache.format->group : 0};
    queue_.add({store_kernel_, {static_cast<unsigned>(qkv.count), warps, 1}, kAttentionThreads},
               arguments);
  }

  void attend(const Heads& heads, const std::byte* turned, Rows output) {
    const std::size_t rows = positions_.values.size();
    const std::size_t tiles = tiles_.values.size();
    // Rounded up, so that a graph serves many steps.
    std::size_t pieces =
        round_up(std::ranges::max(positions_.values) / kPageTokens + 1, kAttentionWarps);
    const std::size_t floats = rows * heads.query_heads * pieces * layout_.partial_floats();
    const std::size_t enough = kTilesPerMultiprocessor * queue_.device().info().multiprocessors;
    if (tiles * heads.kv_heads >= enough || floats * sizeof(float) > kMostPartialBytes) pieces = 1;

    const AttendArguments arguments{heads,
                                    turned,
                                    tiles_.on_device(),
                                    positions_.on_device(),
                                    page_table_.on_device(),
                                    pieces == 1 ? nullptr : partials_.reserve<float>(floats),
                                    output.data,
                                    static_cast<int>(tiles),
                                    static_cast<int>(pieces)};
    const auto blocks = static_cast<unsigned>(divide_up(tiles * pieces, kAttentionWarps));
    queue_.add({.kernel = attend_kernel_,
                .grid = {blocks, static_cast<unsigned>(heads.kv_heads), 1},
                .threads = kAttentionThreads,
                .prefers_l1 = pieces == 1},
               arguments);
    if (pieces == 1) return;
    queue_.add({merge_kernel_,
                {static_cast<unsigned>(rows), static_cast<unsigned>(heads.query_heads), 1},
                static_cast<unsigned>(heads.width)},
               arguments);
  }

  AttentionSpec spec_;
  Queue& queue_;
  HeadLayout layout_;
  Pages pages_;
  Constants<float> frequencies_;
  Constants<float> gains_;
  Constants<float> static_scales_;
  const void* store_kernel_;
  const void* attend_kernel_;
  const void* merge_kernel_;

  Table<NewToken> tokens_{queue_};
  Table<int> positions_{queue_};
  Table<QueryTile> tiles_{queue_};
  Table<const std::byte*> page_table_{queue_};
  Scratch queries_{queue_};
  Scratch partials_{queue_};
};

}  // namespace

std::unique_ptr<Attention> make_attention(const AttentionSpec& spec, Queue& queue) {
  if (const auto why = objection(spec.shape, spec.cache.format)) fail("{}", *why);
  return std::make_unique<CudaAttention>(spec, queue);
}

}  // namespace assay::cuda
