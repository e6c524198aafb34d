#pragma once

#include <memory>

#include "backend/backend.h"

namespace assay {

/// `backend`, but before it loads a kind of operation for the first time, it runs a small piece of
/// it beside `reference`. Loading fails if they disagree, or if bits depend on the size of a batch.
std::unique_ptr<Backend> cross_checked(std::unique_ptr<Backend> backend,
                                       std::unique_ptr<Backend> reference);

}  // namespace assay
