#pragma once

#include <memory>
#include <vector>

#include "backend/backend.h"
#include "backend/cpu/encode.h"
#include "base/worker_pool.h"

namespace assay::cpu {

/// What all the linear layers of a backend share.
struct LinearContext {
  struct Input {
    AlignedVector<std::byte> tiles;
    AlignedVector<RowScale> scales;
    AlignedVector<SegmentInput> segments;
    AlignedVector<Excess> excesses;
  };

  explicit LinearContext(WorkerPool& workers) : pool(workers), staging(workers.size()) {}

  WorkerPool& pool;
  Arena weights;
  /// Each layer's weights, in the order of loading, and which layer followed it when it last ran.
  struct Turn {
    std::span<const std::byte> weights;
    std::size_t next = 0;
  };
  std::vector<Turn> turns;
  std::size_t last_turn = 0;
  std::vector<Input> inputs;                  ///< One for each encoding of a layer's input.
  std::vector<AlignedVector<float>> staging;  ///< One for each worker.
};

std::unique_ptr<Linear> make_linear(const LinearSpec& spec, LinearContext& context);

}  // namespace assay::cpu
