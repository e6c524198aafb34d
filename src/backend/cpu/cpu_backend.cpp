#include "backend/cpu/cpu_backend.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backend/cpu/attention.h"
#include "backend/cpu/kv_cache.h"
#include "backend/cpu/linear.h"
#include "base/memory.h"

namespace assay::cpu {
namespace {

class HostRows final : public RowBuffer {
 public:
  Rows shaped(std::size_t count, std::size_t width) override {
    return {scratch(values_, count * width), count, width};
  }

 private:
  AlignedVector<float> values_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(WorkerPool& pool) : context_(pool) {}

  std::unique_ptr<Linear> load(const LinearSpec& spec) override {
    return make_linear(spec, context_);
  }
  std::unique_ptr<Attention> load(AttentionSpec spec) override {
    return make_attention(std::move(spec), context_.pool);
  }
  std::unique_ptr<RowBuffer> make_buffer() override { return std::make_unique<HostRows>(); }

  void gather(Rows from, std::span<const int> rows, Rows to) override {
    for (std::size_t i = 0; i < rows.size(); ++i) std::copy_n(from[rows[i]], from.width, to[i]);
  }
  void submit() override {}

  bool is_remote() const override { return false; }
  void write(std::span<const float> values, Rows to) override {
    std::ranges::copy(values, to.data);
  }
  std::span<float> read(Rows rows) override { return {rows.data, rows.count * rows.width}; }

  std::span<const Token> find_largest(Rows rows) override {
    largest_.clear();
    for (std::size_t i = 0; i < rows.count; ++i) {
      const std::span row(rows[i], rows.width);
      const bool finite = std::ranges::all_of(row, [](float it) { return std::isfinite(it); });
      largest_.push_back(finite ? std::ranges::max_element(row) - row.begin() : -1);
    }
    return largest_;
  }

 private:
  LinearContext context_;
  std::vector<Token> largest_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(WorkerPool& pool) {
  return std::make_unique<CpuBackend>(pool);
}

std::size_t cache_page_bytes(const AttentionShape& shape, std::optional<CacheFormat> format) {
  return KvCache::page_bytes(shape, format);
}

}  // namespace assay::cpu
