#pragma once

#include <initializer_list>

#include "cli/flags.h"

namespace assay::cli::bench_serve {

/// The flags of `vllm bench serve` that have no meaning here.
inline void refuse_foreign_flags(Flags& flags) {
  const auto refuse_all = [&](std::initializer_list<const char*> names, const char* reason) {
    for (const char* name : names) flags.refused(name, fmt::format("{}; remove it", reason));
  };
  refuse_all({"trust-remote-code", "tokenizer-mode"},
             "assay reads tokenizer.json and runs no code from a model");
  refuse_all({"skip-tokenizer-init"}, "lengths are counted in tokens, so a tokenizer is needed");
  refuse_all({"use-beam-search"}, "a beam search cannot be streamed");
  refuse_all({"lora-modules", "lora-assignment"},
             "a run drives one model, and --served-model-name can name an adapter");
  refuse_all({"profile"}, "assay does not drive vLLM's profiler");
  refuse_all({"probe-request-rate"}, "run a second `assay bench serve` for the probes");
  refuse_all({"plot-timeline", "timeline-itl-thresholds", "plot-dataset-stats"},
             "there are no plots, but --save-detailed saves their data");
  refuse_all({"enable-multimodal-chat", "custom-ensure-client-side-data", "asr-max-audio-len-sec",
              "asr-min-audio-len-sec", "random-mm-base-items-per-request",
              "random-mm-num-mm-items-range-ratio", "random-mm-limit-mm-per-prompt",
              "random-mm-bucket-config"},
             "only text is sent");
  refuse_all({"random-batch-size", "no-reranker"}, "embedding and reranking are not measured");
  refuse_all({"no-stream", "hf-subset", "hf-split", "hf-name", "hf-output-len", "bfcl-categories",
              "blazedit-min-distance", "blazedit-max-distance", "spec-bench-output-len",
              "spec-bench-category", "speed-bench-dataset-subset", "speed-bench-output-len",
              "speed-bench-category", "sonnet-input-len", "sonnet-output-len", "sonnet-prefix-len"},
             "its dataset is not offered, but --dataset-name custom takes any prompts as JSONL");
  refuse_all(
      {"self-timed", "no-self-timed", "timed-trace-chunk-hash-size", "timed-trace-sec-multiplier",
       "timed-trace-label-timestamp", "timed-trace-label-input-length",
       "timed-trace-label-output-length", "timed-trace-label-hash-ids"},
      "traces are not replayed, and --request-rate sets the arrivals");
}

}  // namespace assay::cli::bench_serve
