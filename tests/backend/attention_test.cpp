#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "backend/cpu/cpu_backend.h"
#include "base/arithmetic.h"
#include "support/every_isa.h"
#include "support/random_weights.h"

namespace assay::testing {
namespace {

constexpr std::size_t kLayer = 1;

/// One random sequence, with the plain definition of its attention.
class Sequence {
 public:
  Sequence(AttentionShape shape, std::size_t tokens, bool head_norms)
      : tokens_(tokens),
        qkv_(normal_values(tokens * (shape.query_width() + 2 * shape.kv_width()), 1)) {
    spec_.shape = shape;
    for (std::size_t i = 0; i < shape.head_width / 2; ++i)
      spec_.rope_frequencies.push_back(std::pow(0.8F, static_cast<float>(i)));
    for (unsigned layer = 0; head_norms && layer < shape.layers; ++layer) {
      spec_.head_norms.push_back({{normal_values(shape.head_width, 2 + layer, 0.3F, 1), 1e-2F},
                                  {normal_values(shape.head_width, 9 + layer, 0.3F, 1), 1e-2F}});
    }
    pages_.resize(spec_.cache.pages = divide_up(tokens, kPageTokens));
    std::iota(pages_.rbegin(), pages_.rend(), 0);
  }

  /// Feeds the sequence in chunks, into pages that another sequence left full of NaN.
  std::vector<float> run(std::size_t chunk, int threads) {
    WorkerPool pool(threads);
    const auto attention = cpu::make_backend(pool)->load(spec_);
    std::vector<float> output(tokens_ * spec_.shape.query_width());
    const auto feed = [&](std::vector<float>& qkv, std::size_t first, std::size_t count) {
      const Batch batch{{}, {{static_cast<int>(first), static_cast<int>(count), 0, pages_}}};
      attention->apply(kLayer, batch, Rows{qkv.data(), tokens_, width()}.slice(first, count),
                       Attention::Queries::kAll,
                       Rows{output.data(), tokens_, spec_.shape.query_width()}.slice(first, count));
    };
    std::vector<float> poison(qkv_.size(), std::nanf(""));
    feed(poison, 0, tokens_);
    for (std::size_t first = 0; first < tokens_; first += chunk)
      feed(qkv_, first, std::min(chunk, tokens_ - first));
    return output;
  }

  void spoil_last_value() { qkv_.back() = INFINITY; }

  std::vector<float> expected(std::size_t token) const {
    const AttentionShape& shape = spec_.shape;
    const HeadNorms* norms = spec_.head_norms.empty() ? nullptr : &spec_.head_norms[kLayer];
    std::vector<float> output(shape.query_width());
    for (std::size_t head = 0; head < shape.query_heads; ++head) {
      const std::size_t key =
          shape.query_width() + head / shape.queries_per_kv_head() * shape.head_width;
      const auto query =
          positioned(token, head * shape.head_width, norms ? &norms->query : nullptr);
      std::vector<double> weights(token + 1);
      for (std::size_t j = 0; j <= token; ++j) {
        weights[j] = std::exp(dot(query, positioned(j, key, norms ? &norms->key : nullptr)) /
                              std::sqrt(shape.head_width));
      }
      const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
      for (std::size_t j = 0; j <= token; ++j) {
        for (std::size_t i = 0; i < shape.head_width; ++i) {
          output[head * shape.head_width + i] +=
              weights[j] / total * qkv_[j * width() + key + shape.kv_width() + i];
        }
      }
    }
    return output;
  }

 private:
  std::size_t width() const { return qkv_.size() / tokens_; }

  std::vector<float> positioned(std::size_t token, std::size_t column, const RmsNorm* norm) const {
    const std::size_t half = spec_.shape.head_width / 2;
    std::vector<float> head(&qkv_[token * width() + column],
                            &qkv_[token * width() + column + 2 * half]);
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
  std::vector<PageId> pages_;
};

TEST(Attention, EqualsThePlainDefinition) {
  constexpr std::size_t kTokens = 270;
  for (const AttentionShape shape :
       {AttentionShape{2, 6, 2, 64}, {2, 1, 1, 2}, {2, 7, 1, 20}, {2, 2, 2, 80}, {2, 1, 1, 256}}) {
    SCOPED_TRACE(shape.head_width);
    Sequence sequence(shape, kTokens,
                      /*head_norms=*/shape.head_width > 64 || shape.query_heads == 7);
    on_every_isa([&] {
      const std::vector<float> output = sequence.run(kTokens, 2);
      for (const std::size_t token : {0, 1, 31, 32, 63, 64, 255, 256, 269}) {
        // Values and weights are each rounded to bfloat16, by at most 2^-8; a mean of many is
        // small.
        const float tolerance = 0x1p-8F * (token < 32 ? 4 : 2);
        const auto row =
            std::span(output).subspan(token * shape.query_width(), shape.query_width());
        EXPECT_THAT(row,
                    ::testing::Pointwise(::testing::FloatNear(tolerance), sequence.expected(token)))
            << token;
      }
    });
  }
}

TEST(Attention, AValueThatOverflowedIsNotHidden) {
  Sequence sequence({2, 1, 1, 4}, 2, /*head_norms=*/false);
  sequence.spoil_last_value();
  on_every_isa([&] {
    const std::vector<float> output = sequence.run(2, 1);
    EXPECT_TRUE(std::isfinite(output.front()));
    EXPECT_TRUE(std::isnan(output.back()));
  });
}

TEST(Attention, BitsDoNotDependOnChunksOrThreads) {
  Sequence sequence({2, 5, 1, 20}, 530, /*head_norms=*/true);
  on_every_isa([&] {
    const std::vector<float> whole = sequence.run(530, 1);
    EXPECT_EQ(sequence.run(1, 1), whole);
    EXPECT_EQ(sequence.run(7, 2), whole);
    EXPECT_EQ(sequence.run(101, 3), whole);
  });
}

}  // namespace
}  // namespace assay::testing
