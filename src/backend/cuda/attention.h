#pragma once

#include <memory>

#include "backend/backend.h"
#include "backend/cuda/queue.h"

namespace assay::cuda {

std::unique_ptr<Attention> make_attention(const AttentionSpec& spec, Queue& queue);

}  // namespace assay::cuda
