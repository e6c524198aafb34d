#pragma once

#include <memory>

#include "backend/backend.h"

namespace assay {

/// `backend`, but before it loads a kind of operation for the first time, it runs a small piece of
/// it beside `reference`. Loading fails if they disagree, or if bits depend on the size of a batch.
/// The piece of a matrix has up to `rows` rows. A GPU divides that many as it does any more.
std::unique_ptr<Backend> cross_checked(std::unique_ptr<Backend> backend,
                                       std::unique_ptr<Backend> reference, std::size_t rows = 8200);

}  // namespace assay
