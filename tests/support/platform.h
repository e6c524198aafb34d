#pragma once

#include <cstdlib>

#include "backend/cuda/cuda_backend.h"
#include "backend/platforms.h"

namespace assay::testing {

/// What the tests of operations and of same bits run on: cpu, or ASSAY_TEST_PLATFORM.
inline Platform tested_platform() {
  const char* name = std::getenv("ASSAY_TEST_PLATFORM");
  return name ? parse_platform(name) : Platform::kCpu;
}

inline bool on_gpu() { return tested_platform() == Platform::kCuda; }

/// Without a GPU's start-up check, so that a test gets to say what is wrong.
inline std::unique_ptr<Backend> tested_backend(WorkerPool& pool) {
  return on_gpu() ? cuda::make_backend(cuda::open_device(), pool)
                  : make_backend(Platform::kCpu, pool);
}

}  // namespace assay::testing
