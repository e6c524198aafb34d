#pragma once

#include <memory>

#include "backend/backend.h"
#include "base/worker_pool.h"

namespace assay::cpu {

std::unique_ptr<Attention> make_attention(AttentionSpec spec, WorkerPool& pool);

}  // namespace assay::cpu
