#include "models/decoder_config.h"

#include <fmt/format.h>

#include <string>

#include "models/rope.h"

namespace assay {
namespace {

/// An int8 dot product of this length still fits in an int32.
constexpr int kMaxWidth = 1 << 17;
constexpr int kMaxLayers = 1 << 10;
constexpr int kMaxCount = 1 << 24;

int size(const Field& field, int limit, std::optional<int> fallback = {}) {
  if (!fallback || !field.is_null()) return field.integer(1, limit);
  if (*fallback < 1 || *fallback > limit) {
    field.reject(fmt::format("defaults to {}, outside the range 1 to {}", *fallback, limit));
  }
  return *fallback;
}

AttentionShape read_attention(const Field& config, int hidden, std::optional<int> head_width) {
  const int heads = size(config["num_attention_heads"], kMaxWidth / AttentionShape::kMaxHeadWidth);
  AttentionShape shape;
  shape.layers = size(config["num_hidden_layers"], kMaxLayers);
  shape.query_heads = heads;
  shape.kv_heads = size(config["num_key_value_heads"], heads, heads);
  shape.head_width =
      size(config["head_dim"], AttentionShape::kMaxHeadWidth, head_width.value_or(hidden / heads));
  if (shape.query_heads % shape.kv_heads != 0) {
    config["num_key_value_heads"].reject(
        fmt::format("{} does not divide num_attention_heads, {}", shape.kv_heads, heads));
  }
  if (shape.head_width % 2 != 0) {
    config["head_dim"].reject(fmt::format("{} is odd, but RoPE turns pairs", shape.head_width));
  }
  return shape;
}

void refuse_variants(const Field& config) {
  const std::string activation = config["hidden_act"].text_or("silu");
  if (activation != "silu" && activation != "swish") config["hidden_act"].unsupported("silu");
  if (!config["is_causal"].flag_or(true)) {
    config["is_causal"].reject("bidirectional attention is not supported");
  }
  // Qwen's window applies to the layers from max_window_layers on, often to none.
  if (const Field window = config["use_sliding_window"]; window.flag_or(false)) {
    const Field first = config["max_window_layers"];
    if ((first.is_null() ? 28 : first.integer(0)) < config["num_hidden_layers"].integer(1)) {
      window.reject("sliding-window attention is not supported");
    }
  }
  for (const Field& type : config["layer_types"].one_or_many()) {
    if (type.text() != "full_attention") type.unsupported("full_attention");
  }
}

}  // namespace

DecoderConfig read_decoder_config(const Field& config, const DecoderDefaults& defaults) {
  refuse_variants(config);
  DecoderConfig decoder;
  decoder.vocabulary = size(config["vocab_size"], kMaxCount);
  decoder.hidden = size(config["hidden_size"], kMaxWidth);
  decoder.intermediate = size(config["intermediate_size"], kMaxWidth);
  decoder.context = size(config["max_position_embeddings"], kMaxCount, defaults.context);
  decoder.attention = read_attention(config, static_cast<int>(decoder.hidden), defaults.head_width);
  decoder.rope_frequencies = read_rope_frequencies(config, decoder.attention.head_width);
  decoder.norm_epsilon = static_cast<float>(config["rms_norm_eps"].number_or(1e-6));
  if (!(decoder.norm_epsilon > 0)) config["rms_norm_eps"].reject("must be positive");
  decoder.tied_head = config["tie_word_embeddings"].flag_or(false);
  return decoder;
}

}  // namespace assay
