#pragma once

#include <memory>

#include "backend/backend.h"
#include "base/worker_pool.h"

namespace assay::cpu {

/// Runs on the ISA that is selected now (isa.h). `pool` outlives the backend.
std::unique_ptr<Backend> make_backend(WorkerPool& pool);

std::size_t cache_page_bytes(const AttentionShape& shape, std::optional<CacheFormat> format);

}  // namespace assay::cpu
