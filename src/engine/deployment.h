#pragma once

#include <memory>

#include "engine/engine.h"
#include "engine/preflight.h"

namespace assay {

/// A loaded model with its threads and its engine.
class Deployment {
 public:
  Deployment(const Preflight& preflight, int threads, EngineOptions options = {})
      : pool_(threads),
        model_(preflight.plan.load(pool_)),
        engine_(*model_, pool_, preflight.tokenizer, preflight.generation, options) {}

  Engine& engine() { return engine_; }

 private:
  WorkerPool pool_;
  std::unique_ptr<Model> model_;
  Engine engine_;
};

}  // namespace assay
