#pragma once

// The one place that knows which backend a platform has.

#include <memory>
#include <optional>
#include <string>

#include "backend/backend.h"
#include "base/worker_pool.h"
#include "quant/method.h"

namespace assay {

/// Whether this build runs the platform, rather than only checking configurations for it.
bool has_kernels(Platform platform);

/// Why this build cannot run the platform on this machine; nothing if it can.
std::optional<std::string> unavailable(Platform platform);

/// What a model runs on.
struct Hardware {
  std::string processor;
  std::string isa;  ///< Such as "avx2", or "sm_90+avx2": the host sums up a GPU's logits.
};

// These three are for a platform that is available.
Hardware hardware_of(Platform platform);
std::size_t memory_bytes(Platform platform);
/// By this process on a CPU, and by all on a GPU. 0 if that cannot be read.
std::size_t used_bytes(Platform platform);

/// What a matrix and a page of the cache take in the platform's memory.
std::size_t resident_bytes(Platform platform, const Format& format, std::size_t rows,
                           std::size_t columns);
std::size_t cache_page_bytes(Platform platform, const AttentionShape& shape,
                             std::optional<CacheFormat> format);

/// Why the platform's kernels cannot run this, and the way out; nothing if they can.
std::optional<std::string> objection(Platform platform, const Format& format, std::size_t columns);
std::optional<std::string> objection(Platform platform, const AttentionShape& shape,
                                     std::optional<CacheFormat> format);

/// A GPU's is checked against the CPU as it loads. `pool` outlives the backend.
std::unique_ptr<Backend> make_backend(Platform platform, WorkerPool& pool, bool graphs = true);

}  // namespace assay
