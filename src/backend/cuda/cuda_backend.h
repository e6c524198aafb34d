#pragma once

#include <memory>

#include "backend/backend.h"
#include "backend/cuda/device.h"
#include "base/worker_pool.h"

namespace assay::cuda {

/// `pool` packs the weights, and outlives the backend.
std::unique_ptr<Backend> make_backend(std::unique_ptr<Device> device, WorkerPool& pool,
                                      bool graphs = true);

}  // namespace assay::cuda
