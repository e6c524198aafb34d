#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backend/batch.h"
#include "quant/cache_format.h"
#include "quant/matrix.h"

namespace assay {

/// One float32 vector per token. A view of a backend's memory, which the host may not reach.
struct Rows {
  float* data = nullptr;
  std::size_t count = 0;
  std::size_t width = 0;

  float* operator[](std::size_t row) const { return data + row * width; }
  Rows slice(std::size_t first, std::size_t rows) const { return {(*this)[first], rows, width}; }
};

/// Memory for Rows that is kept from one forward pass to the next.
class RowBuffer {
 public:
  virtual ~RowBuffer() = default;
  /// What it held is lost if it has to grow.
  virtual Rows shaped(std::size_t count, std::size_t width) = 0;
};

struct RmsNorm {
  std::vector<float> gain;
  float epsilon = 0;
};

/// Matrices that read one input, with the element-wise steps before and after them.
struct LinearSpec {
  struct Part {
    Matrix matrix;
    std::vector<float> bias;  ///< May be empty.
  };
  enum class Output {
    kConcatenate,  ///< The parts' results, side by side.
    kAccumulate,   ///< The same, added to what the output holds.
    kSwiglu,       ///< silu(first part) * second part.
  };

  std::optional<RmsNorm> norm;  ///< Applied to the input.
  std::vector<Part> parts;      ///< Each may have its own format.
  Output output = Output::kConcatenate;

  std::size_t outputs() const {
    std::size_t rows = 0;
    for (const Part& part : parts) rows += part.matrix.rows;
    return output == Output::kSwiglu ? rows / 2 : rows;
  }
};

class Linear {
 public:
  virtual ~Linear() = default;
  virtual void apply(Rows input, Rows output) = 0;

  /// Reads the first part's matrix as an embedding table: one row of weights for each token.
  virtual void look_up(std::span<const Token> tokens, Rows output) = 0;
};

struct AttentionShape {
  static constexpr std::size_t kMaxHeadWidth = 256;

  std::size_t layers = 0;
  std::size_t query_heads = 0;
  std::size_t kv_heads = 0;    ///< Divides query_heads.
  std::size_t head_width = 0;  ///< Even.

  std::size_t queries_per_kv_head() const { return query_heads / kv_heads; }
  std::size_t query_width() const { return query_heads * head_width; }
  std::size_t kv_width() const { return kv_heads * head_width; }
};

/// Applied to each head before its position is encoded.
struct HeadNorms {
  RmsNorm query;
  RmsNorm key;
};

struct CacheSpec {
  std::size_t pages = 0;
  std::optional<CacheFormat> format;  ///< Empty: not quantized.
};

struct AttentionSpec {
  AttentionShape shape;
  std::vector<float> rope_frequencies;  ///< Dimension i pairs with i + head_width / 2.
  std::vector<HeadNorms> head_norms;    ///< One per layer, or none.
  CacheSpec cache;
  std::vector<CacheScales> cache_scales;  ///< One per layer, if the cache's format is static.
};

/// Causal attention for all of a model's layers, over a paged cache that it owns.
class Attention {
 public:
  /// Which tokens of a batch get a row of output.
  enum class Queries { kAll, kOutputs };

  virtual ~Attention() = default;

  /// Stores the batch's keys and values, then attends. A row of `qkv` is one token's queries, keys
  /// and values.
  virtual void apply(std::size_t layer, const Batch& batch, Rows qkv, Queries queries,
                     Rows output) = 0;

  virtual void copy_page(PageId from, PageId to) = 0;
};

/// The operations that models are written in. Each output value has one order of reduction,
/// whatever else is in the batch and however many threads work on it.
/// A backend outlives what it loads. It runs operations in order, but may put them off until
/// submit(), or until a result is read.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual std::unique_ptr<Linear> load(const LinearSpec& spec) = 0;
  virtual std::unique_ptr<Attention> load(AttentionSpec spec) = 0;
  virtual std::unique_ptr<RowBuffer> make_buffer() = 0;

  /// Copies the listed rows of `from`.
  virtual void gather(Rows from, std::span<const int> rows, Rows to) = 0;
  virtual void submit() = 0;

  /// Whether read() has to copy.
  virtual bool is_remote() const = 0;
  virtual void write(std::span<const float> values, Rows to) = 0;

  // These results are on the host, until the next call.
  virtual std::span<float> read(Rows rows) = 0;
  /// Where each row first has its largest value, or -1 if any is infinite or NaN.
  virtual std::span<const Token> find_largest(Rows rows) = 0;
};

}  // namespace assay
