#pragma once

#include <memory>

#include "backend/backend.h"
#include "backend/cuda/queue.h"
#include "base/worker_pool.h"

namespace assay::cuda {

/// What a backend's Linears share, since they run one at a time.
struct LinearContext {
  Queue& queue;
  WorkerPool& pool;
  Scratch encoded{queue};
  Scratch block_scales{queue};
  Scratch token_scales{queue};
  Scratch partials{queue};
  Scratch arrivals{queue};
  Scratch tokens{queue};
  Scratch packing{queue, Scratch::Place::kPinned};
};

std::unique_ptr<Linear> make_linear(const LinearSpec& spec, LinearContext& context);

}  // namespace assay::cuda
