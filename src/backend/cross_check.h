#pragma once

#include <memory>

#include "backend/backend.h"
#include "base/worker_pool.h"

namespace assay {

/// `backend`, but before it loads a kind of operation for the first time, it runs a piece of it
/// beside the CPU. Loading fails if they disagree, or if bits depend on the size of a batch.
/// A piece has up to `rows` rows. The default is enough for a GPU to choose the same kernels as for
/// the whole matrix.
std::unique_ptr<Backend> cross_checked(std::unique_ptr<Backend> backend, WorkerPool& pool,
                                       std::size_t rows = 8200);

}  // namespace assay
