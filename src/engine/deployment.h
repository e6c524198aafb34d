#pragma once

#include <memory>

#include "engine/engine.h"
#include "plan/plan.h"

namespace assay {

/// All that can be read and refused before a weight is.
struct Preflight {
  explicit Preflight(const ModelOptions& options)
      : plan(options),
        tokenizer(Tokenizer::load(plan.folder())),
        generation(read_generation_config(plan.folder())) {}

  Plan plan;
  Tokenizer tokenizer;
  GenerationConfig generation;
};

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
