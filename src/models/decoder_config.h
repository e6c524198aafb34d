#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "backend/backend.h"
#include "base/field.h"

namespace assay {

/// A pre-norm transformer with rotary grouped-query attention and a SwiGLU feed-forward.
struct DecoderConfig {
  std::size_t vocabulary = 0;
  std::size_t hidden = 0;
  std::size_t intermediate = 0;
  int context = 0;
  AttentionShape attention;
  std::vector<float> rope_frequencies;
  float norm_epsilon = 0;
  bool tied_head = false;

  // Set by the family.
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool head_norms = false;
};

/// A family's values for keys that config.json leaves out.
struct DecoderDefaults {
  int context = 0;
  std::optional<int> head_width;
};

DecoderConfig read_decoder_config(const Field& config, const DecoderDefaults& defaults);

}  // namespace assay
