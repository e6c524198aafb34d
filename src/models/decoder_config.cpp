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

int size(const Config& config, std::string_view key, int limit, std::optional<int> fallback = {}) {
  const int value = fallback && !config.has(key) ? *fallback : config.get<int>(key);
  if (value < 1 || value > limit) {
    config.reject(key, fmt::format("{} is outside the range 1 to {}", value, limit));
  }
  return value;
}

AttentionShape read_attention(const Config& config, int hidden, std::optional<int> head_width) {
  const int heads = size(config, "num_attention_heads", kMaxWidth / AttentionShape::kMaxHeadWidth);
  AttentionShape shape;
  shape.layers = size(config, "num_hidden_layers", kMaxLayers);
  shape.query_heads = heads;
  shape.kv_heads = size(config, "num_key_value_heads", heads, heads);
  shape.head_width =
      size(config, "head_dim", AttentionShape::kMaxHeadWidth, head_width.value_or(hidden / heads));
  if (shape.query_heads % shape.kv_heads != 0) {
    config.reject("num_key_value_heads",
                  fmt::format("{} does not divide num_attention_heads, {}", shape.kv_heads, heads));
  }
  if (shape.head_width % 2 != 0) {
    config.reject("head_dim", fmt::format("{} is odd, but RoPE turns pairs", shape.head_width));
  }
  return shape;
}

void refuse_variants(const Config& config) {
  const std::string activation = config.find<std::string>("hidden_act").value_or("silu");
  if (activation != "silu" && activation != "swish") {
    config.reject("hidden_act", fmt::format("'{}' is not supported; silu is", activation));
  }
  if (!config.find<bool>("is_causal").value_or(true)) {
    config.reject("is_causal", "bidirectional attention is not supported");
  }
  // Qwen's window applies to the layers from max_window_layers on, often to none.
  if (config.find<bool>("use_sliding_window").value_or(false) &&
      config.find<int>("max_window_layers").value_or(28) < config.get<int>("num_hidden_layers")) {
    config.reject("use_sliding_window", "sliding-window attention is not supported");
  }
  for (const std::string& type :
       config.find<std::vector<std::string>>("layer_types").value_or(std::vector<std::string>{})) {
    if (type != "full_attention") {
      config.reject("layer_types", fmt::format("'{}' is not supported; full_attention is", type));
    }
  }
}

}  // namespace

DecoderConfig read_decoder_config(const Config& config, const DecoderDefaults& defaults) {
  refuse_variants(config);
  DecoderConfig decoder;
  decoder.vocabulary = size(config, "vocab_size", kMaxCount);
  decoder.hidden = size(config, "hidden_size", kMaxWidth);
  decoder.intermediate = size(config, "intermediate_size", kMaxWidth);
  decoder.context = size(config, "max_position_embeddings", kMaxCount, defaults.context);
  decoder.attention = read_attention(config, static_cast<int>(decoder.hidden), defaults.head_width);
  decoder.rope_frequencies = read_rope_frequencies(config, decoder.attention.head_width);
  decoder.norm_epsilon = static_cast<float>(config.find<double>("rms_norm_eps").value_or(1e-6));
  if (!(decoder.norm_epsilon > 0)) config.reject("rms_norm_eps", "must be positive");
  decoder.tied_head = config.find<bool>("tie_word_embeddings").value_or(false);
  return decoder;
}

}  // namespace assay
