#pragma once

#include "support/quantized_model.h"

namespace assay::testing {

/// Gives a TinyModel of two layers static scales for an FP8 cache. Its weights stay plain.
inline void add_cache_scales(TinyModel& model) {
  model.configure({{"quantization_config", R"({"quant_method": "compressed-tensors",
      "format": "dense", "quantization_status": "frozen", "config_groups": {},
      "kv_cache_scheme": {"type": "float", "num_bits": 8, "strategy": "tensor",
                          "dynamic": false, "symmetric": true}})"}});
  model.edit_tensors([](Tensors& tensors) {
    for (const char* name : {"0.self_attn.k", "0.self_attn.v", "1.self_attn.k", "1.self_attn.v"}) {
      tensors.push_back(floats(fmt::format("model.layers.{}_scale", name), {1}, {0.02F}));
    }
  });
}

}  // namespace assay::testing
