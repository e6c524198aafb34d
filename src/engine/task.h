#pragma once

#include <cstdint>

#include "engine/drafter.h"
#include "engine/engine.h"
#include "engine/output.h"
#include "engine/sampler.h"
#include "engine/scheduler.h"

namespace assay {

using TaskId = std::uint64_t;

/// A request, from its submission to its last update.
struct Task : Sequence {
  Sampler sampler;
  Output output;
  Engine::Listener listener;
  Drafter drafter;
  TaskId id = 0;
};

}  // namespace assay
