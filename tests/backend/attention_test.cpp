#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "backend/host_calls.h"
#include "base/arithmetic.h"
#include "support/every_isa.h"
#include "support/random_weights.h"

namespace assay::testing {
namespace {

using Cache = std::optional<CacheFormat>;

constexpr std::size_t kLayer = 1;
constexpr CacheFormat kInt8Cache{Element::kInt8, 8};
constexpr CacheFormat kInt4Cache{Element::kInt4, 8};
constexpr CacheFormat kFloat8Cache{Element::kFloat8, CacheFormat::kStatic};
constexpr std::array<Cache, 4> kCaches{std::nullopt, kInt8Cache, kInt4Cache, kFloat8Cache};

std::string name_of(Cache cache) { return cache ? describe(*cache) : "unquantized"; }

/// The plain definition of what a cache gives back for one head.
void quantize_and_back(CacheFormat format, float static_scale, std::span<float> head) {
  if (!format.grouped()) {
    for (float& value : head) value = rounded(format.element, value / static_scale) * static_scale;
    return;
  }
  for (std::size_t first = 0; first < head.size(); first += format.group) {
    const std::span group = head.subspan(first, std::min(format.group, head.size() - first));
    float largest = 0;
    for (const float value : group) largest = std::max(largest, std::abs(value));
    const float top = format.element == Element::kInt8 ? 127 : 7;
    const float scale = rounded(Element::kBFloat16, largest / top);
    for (float& value : group) value = std::trunc(value / scale) * scale;
  }
}

/// One random sequence, with the plain definition of its attention.
class Sequence {
 public:
  Sequence(AttentionShape shape, std::size_t tokens, bool head_norms, Cache cache = {})
      : tokens_(tokens),
        qkv_(normal_values(tokens * (shape.query_width() + 2 * shape.kv_width()), 1)) {
    spec_.shape = shape;
    for (std::size_t i = 0; i < shape.head_width / 2; ++i)
      spec_.rope_frequencies.push_back(std::pow(0.8F, static_cast<float>(i)));
    for (unsigned layer = 0; head_norms && layer < shape.layers; ++layer) {
      spec_.head_norms.push_back({{normal_values(shape.head_width, 2 + layer, 0.3F, 1), 1e-2F},
                                  {normal_values(shape.head_width, 9 + layer, 0.3F, 1), 1e-2F}});
    }
    spec_.cache = {divide_up(tokens, kPageTokens) + 1, cache};
    // At 448 times these, a few values saturate.
    for (unsigned layer = 0; cache == kFloat8Cache && layer < shape.layers; ++layer) {
      spec_.cache_scales.push_back({normal_values(shape.kv_heads, 20 + layer, 1e-3F, 7e-3F),
                                    normal_values(shape.kv_heads, 30 + layer, 1e-3F, 7e-3F)});
    }
  }

  /// Feeds the sequence in chunks, into pages that another sequence left full of `stale`. After
  /// each chunk, its last page is copied, and the sequence goes on in the copy.
  std::vector<float> run(std::size_t chunk, int threads, float stale = NAN) {
    WorkerPool pool(threads);
    const auto backend = tested_backend(pool);
    HostAttention attention(*backend, spec_);
    std::vector<PageId> pages(spec_.cache.pages);
    std::iota(pages.rbegin(), pages.rend(), 0);
    attention.apply(kLayer, {{}, {{0, static_cast<int>(tokens_), 0, pages}}},
                    std::vector(qkv_.size(), stale));
    std::vector<float> output;
    for (std::size_t first = 0, end = 0; first < tokens_; first = end) {
      end = std::min(first + chunk, tokens_);
      const auto count = static_cast<int>(end - first);
      output.append_range(
          attention.apply(kLayer, {{}, {{static_cast<int>(first), count, count, pages}}},
                          std::span(qkv_).subspan(first * width(), count * width())));
      PageId& last = pages[(end - 1) / kPageTokens];
      attention.copy_page(last, pages.back());
      std::swap(last, pages.back());
    }
    return output;
  }

  /// Decodes each of `tokens` in a sequence of its own, all in one batch. Sequence i has copies of
  /// the pages from `shared_pages[i]` on. Expects the bits of run().
  void expect_the_same_in_a_batch(const std::vector<std::size_t>& tokens,
                                  const std::vector<std::size_t>& shared_pages, int threads) {
    const std::vector<float> whole = run(tokens_, 1);
    const std::size_t columns = spec_.shape.query_width();
    AttentionSpec spec = spec_;
    spec.cache.pages *= tokens.size() + 1;
    WorkerPool pool(threads);
    const auto backend = tested_backend(pool);
    HostAttention attention(*backend, spec);
    std::vector<PageId> original(spec_.cache.pages);
    std::iota(original.begin(), original.end(), 0);
    attention.apply(kLayer, {{}, {{0, static_cast<int>(tokens_), 0, original}}}, qkv_);

    Batch batch;
    std::vector pages(tokens.size(), original);
    std::vector<float> qkv;
    std::vector<float> expected;
    auto free_page = static_cast<PageId>(original.size());
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      for (PageId& page : std::span(pages[i]).subspan(shared_pages[i])) {
        attention.copy_page(page, free_page);
        page = free_page++;
      }
      batch.segments.push_back({static_cast<int>(tokens[i]), 1, 1, pages[i]});
      std::copy_n(&qkv_[tokens[i] * width()], width(), std::back_inserter(qkv));
      std::copy_n(&whole[tokens[i] * columns], columns, std::back_inserter(expected));
    }
    EXPECT_EQ(attention.apply(kLayer, batch, qkv), expected);
  }

  /// A token's query, key and value heads.
  std::span<float> head(std::size_t token, std::size_t index) {
    return {&qkv_[token * width() + index * spec_.shape.head_width], spec_.shape.head_width};
  }

  void expect_the_plain_definition(std::initializer_list<std::size_t> tokens) {
    if (objection(tested_platform(), spec_.shape, spec_.cache.format)) return;
    const Context context = cached();
    std::map<std::size_t, std::vector<float>> rows;
    for (const std::size_t token : tokens) rows[token] = expected(context, token);
    on_every_isa([&] {
      const std::vector<float> output = run(tokens_, 2);
      for (const auto& [token, row] : rows) {
        // Values and weights are each rounded to bfloat16, by at most 2^-8; a mean of many is
        // small.
        const float tolerance = 0x1p-8F * (token < 32 ? 4 : 2);
        EXPECT_THAT(std::span(output).subspan(token * row.size(), row.size()),
                    ::testing::Pointwise(::testing::FloatNear(tolerance), row))
            << token;
      }
    });
  }

 private:
  struct Entry {
    std::vector<float> key;
    std::vector<float> value;
  };
  using Context = std::vector<std::vector<Entry>>;  ///< By key-value head, then position.

  std::size_t width() const { return qkv_.size() / tokens_; }
  const HeadNorms* norms() const {
    return spec_.head_norms.empty() ? nullptr : &spec_.head_norms[kLayer];
  }

  Context cached() {
    const AttentionShape& shape = spec_.shape;
    const CacheScales* scales = spec_.cache_scales.empty() ? nullptr : &spec_.cache_scales[kLayer];
    Context context(shape.kv_heads);
    for (std::size_t i = 0; i < shape.kv_heads; ++i) {
      for (std::size_t token = 0; token < tokens_; ++token) {
        const std::span value = head(token, shape.query_heads + shape.kv_heads + i);
        Entry& entry = context[i].emplace_back(
            positioned(token, shape.query_heads + i, norms() ? &norms()->key : nullptr),
            std::vector(value.begin(), value.end()));
        if (!spec_.cache.format) continue;
        quantize_and_back(*spec_.cache.format, scales ? scales->keys[i] : 0, entry.key);
        quantize_and_back(*spec_.cache.format, scales ? scales->values[i] : 0, entry.value);
      }
    }
    return context;
  }

  std::vector<float> expected(const Context& context, std::size_t token) const {
    const AttentionShape& shape = spec_.shape;
    std::vector<float> output(shape.query_width());
    for (std::size_t head = 0; head < shape.query_heads; ++head) {
      const std::vector<Entry>& entries = context[head / shape.queries_per_kv_head()];
      const auto query = positioned(token, head, norms() ? &norms()->query : nullptr);
      std::vector<double> weights(token + 1);
      for (std::size_t j = 0; j <= token; ++j) {
        weights[j] = std::exp(dot(query, entries[j].key) / std::sqrt(shape.head_width));
      }
      const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
      for (std::size_t j = 0; j <= token; ++j) {
        for (std::size_t i = 0; i < shape.head_width; ++i) {
          output[head * shape.head_width + i] += weights[j] / total * entries[j].value[i];
        }
      }
    }
    return output;
  }

  std::vector<float> positioned(std::size_t token, std::size_t index, const RmsNorm* norm) const {
    const std::size_t half = spec_.shape.head_width / 2;
    const float* start = &qkv_[token * width() + index * 2 * half];
    std::vector<float> head(start, start + 2 * half);
    if (norm) {
      const double rms = std::sqrt(dot(head, head) / static_cast<double>(2 * half) + norm->epsilon);
      for (std::size_t i = 0; i < 2 * half; ++i) head[i] *= norm->gain[i] / rms;
    }
    for (std::size_t i = 0; i < half; ++i) {
      const float angle = static_cast<float>(token) * spec_.rope_frequencies[i];
      const float x = head[i];
      head[i] = x * std::cos(angle) - head[i + half] * std::sin(angle);
      head[i + half] = x * std::sin(angle) + head[i + half] * std::cos(angle);
    }
    return head;
  }

  std::size_t tokens_;
  std::vector<float> qkv_;
  AttentionSpec spec_;
};

TEST(Attention, EqualsThePlainDefinition) {
  for (const AttentionShape shape : {AttentionShape{2, 6, 2, 64},
                                     {2, 1, 1, 2},
                                     {2, 7, 1, 20},
                                     {2, 2, 2, 80},
                                     {2, 2, 1, 128},
                                     {2, 1, 1, 256}}) {
    for (const Cache cache : kCaches) {
      SCOPED_TRACE(fmt::format("width {}, {}", shape.head_width, name_of(cache)));
      Sequence(shape, 270, /*head_norms=*/shape.head_width > 64 || shape.query_heads == 7, cache)
          .expect_the_plain_definition({0, 1, 31, 32, 63, 64, 255, 256, 269});
    }
  }
}

TEST(Attention, TheFirstTokenGetsItsOwnValueBack) {
  Sequence sequence({2, 1, 1, 64}, 1, /*head_norms=*/false);
  std::vector<float> value;
  for (const float it : sequence.head(0, 2)) value.push_back(rounded(Element::kBFloat16, it));
  on_every_isa([&] { EXPECT_EQ(sequence.run(1, 1), value); });
}

TEST(Attention, GroupsMayHaveAnySize) {
  for (const Element element : {Element::kInt8, Element::kInt4}) {
    for (const std::size_t width : {6, 40, 126, 254}) {
      for (const std::size_t group : {1, 3, 16, 32, 128, 1000}) {
        const CacheFormat format{element, group};
        SCOPED_TRACE(fmt::format("width {}, {}", width, describe(format)));
        Sequence({2, 1, 1, width}, 35, /*head_norms=*/false, format)
            .expect_the_plain_definition({0, 1, 2, 7, 34});
      }
    }
  }
}

TEST(Attention, AKeyOrValueThatOverflowedIsNotHidden) {
  for (const Cache cache : kCaches) {
    for (const std::size_t head : {1, 2}) {
      for (const float fault : {INFINITY, -INFINITY, NAN}) {
        SCOPED_TRACE(fmt::format("{} in head {}, {}", fault, head, name_of(cache)));
        Sequence sequence({2, 1, 1, 4}, 2, /*head_norms=*/false, cache);
        sequence.head(1, head).back() = fault;
        on_every_isa([&] {
          const std::vector<float> output = sequence.run(2, 1);
          EXPECT_TRUE(std::isfinite(output.front()));
          EXPECT_TRUE(std::isnan(output.back()));
        });
      }
    }
  }
}

TEST(Attention, BitsDoNotDependOnChunksThreadsOrAPagesLastOwner) {
  for (const Cache cache : kCaches) {
    SCOPED_TRACE(name_of(cache));
    Sequence sequence({2, 5, 1, 20}, 530, /*head_norms=*/true, cache);
    on_every_isa([&] {
      const std::vector<float> whole = sequence.run(530, 1, 0);
      EXPECT_EQ(sequence.run(1, 1, -9e37F), whole);
      EXPECT_EQ(sequence.run(7, 2, NAN), whole);
      EXPECT_EQ(sequence.run(101, 3, -1), whole);
    });
  }
}

TEST(Attention, NorOnWhetherThereIsWorkForEveryone) {
  for (const std::size_t width : {4, 66}) {
    Sequence sequence({2, 64, 8, width}, 260, /*head_norms=*/false);
    EXPECT_EQ(sequence.run(260, 2), sequence.run(9, 2));
  }
}

TEST(Attention, BitsDoNotDependOnWhichPagesSequencesShare) {
  for (const Cache cache : {Cache(), Cache(kInt4Cache)}) {
    SCOPED_TRACE(name_of(cache));
    Sequence sequence({2, 6, 2, 8}, 580, /*head_norms=*/false, cache);
    on_every_isa([&] {
      sequence.expect_the_same_in_a_batch({579, 3, 512, 256, 530, 255, 570, 511},
                                          {8, 0, 8, 4, 7, 3, 8, 6}, 1);
      sequence.expect_the_same_in_a_batch({300, 579, 513}, {4, 9, 8}, 2);  // Split by span.
    });
  }
}

}  // namespace
}  // namespace assay::testing
