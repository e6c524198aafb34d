#include "backend/cpu/cpu_backend.h"

#include <utility>

#include "backend/cpu/attention.h"
#include "backend/cpu/kv_cache.h"
#include "backend/cpu/linear.h"

namespace assay::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(WorkerPool& pool) : context_(pool) {}

  std::unique_ptr<Linear> load(const LinearSpec& spec) override {
    return make_linear(spec, context_);
  }
  std::unique_ptr<Attention> load(AttentionSpec spec) override {
    return make_attention(std::move(spec), context_.pool);
  }

 private:
  LinearContext context_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(WorkerPool& pool) {
  return std::make_unique<CpuBackend>(pool);
}

std::size_t cache_page_bytes(const AttentionShape& shape, std::optional<CacheFormat> format) {
  return KvCache::page_bytes(shape, format);
}

}  // namespace assay::cpu
