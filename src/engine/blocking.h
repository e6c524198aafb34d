#pragma once

#include <functional>
#include <vector>

#include "engine/engine.h"

namespace assay {

/// Runs a request and returns the sum of its updates. `on_update` sees each of them on the calling
/// thread, so it may block, or throw to cancel. A failure is reported in the result, not thrown.
Update run_to_end(Engine& engine, Request request,
                  const std::function<void(const Update&)>& on_update = {});

/// Runs requests side by side, and returns their results in the same order.
std::vector<Update> run_all(Engine& engine, std::vector<Request> requests);

}  // namespace assay
