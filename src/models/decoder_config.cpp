#include "models/decoder_config.h"

#include <fmt/format.h>

#include <string>

#include "base/faults.h"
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

int read_hidden(const Field& config) { return size(config["hidden_size"], kMaxWidth); }
int read_layers(const Field& config) { return size(config["num_hidden_layers"], kMaxLayers); }

int read_query_heads(const Field& config) {
  return size(config["num_attention_heads"], kMaxWidth / AttentionShape::kMaxHeadWidth);
}

int read_kv_heads(const Field& config) {
  const Field field = config["num_key_value_heads"];
  const int heads = read_query_heads(config);
  const int kv_heads = size(field, heads, heads);
  if (heads % kv_heads != 0) {
    field.reject(fmt::format("{} does not divide num_attention_heads, {}", kv_heads, heads));
  }
  return kv_heads;
}

int read_head_width(const Field& config, std::optional<int> fallback) {
  const Field field = config["head_dim"];
  if (field.is_null() && !fallback) fallback = read_hidden(config) / read_query_heads(config);
  const int width = size(field, AttentionShape::kMaxHeadWidth, fallback);
  if (width % 2 != 0) field.reject(fmt::format("{} is odd, but RoPE turns pairs", width));
  return width;
}

float read_norm_epsilon(const Field& field) {
  const auto epsilon = static_cast<float>(field.number_or(1e-6));
  if (!(epsilon > 0)) field.reject("must be positive");
  return epsilon;
}

void require_silu(const Field& field) {
  const std::string activation = field.text_or("silu");
  if (activation != "silu" && activation != "swish") field.unsupported("silu");
}

void require_causal(const Field& field) {
  if (!field.flag_or(true)) field.reject("bidirectional attention is not supported");
}

/// Qwen's window applies to the layers from max_window_layers on, often to none.
void refuse_window(const Field& config) {
  const Field window = config["use_sliding_window"];
  const Field first = config["max_window_layers"];
  if (window.flag_or(false) && (first.is_null() ? 28 : first.integer(0)) < read_layers(config)) {
    window.reject("sliding-window attention is not supported");
  }
}

void require_full_attention(const Field& layer_types) {
  for (const Field& type : layer_types.one_or_many()) {
    if (type.text() != "full_attention") type.unsupported("full_attention");
  }
}

}  // namespace

DecoderConfig read_decoder_config(const Field& config, const DecoderDefaults& defaults) {
  DecoderConfig decoder;
  AttentionShape& shape = decoder.attention;
  independently(
      [&] { require_silu(config["hidden_act"]); }, [&] { require_causal(config["is_causal"]); },
      [&] { refuse_window(config); }, [&] { require_full_attention(config["layer_types"]); },
      [&] { decoder.vocabulary = size(config["vocab_size"], kMaxCount); },
      [&] { decoder.hidden = read_hidden(config); },
      [&] { decoder.intermediate = size(config["intermediate_size"], kMaxWidth); },
      [&] {
        decoder.context = size(config["max_position_embeddings"], kMaxCount, defaults.context);
      },
      [&] { shape.layers = read_layers(config); },
      [&] { shape.query_heads = read_query_heads(config); },
      [&] { shape.kv_heads = read_kv_heads(config); },
      [&] { shape.head_width = read_head_width(config, defaults.head_width); },
      // With a refused width, there are no frequencies, but their settings are still judged.
      [&] { decoder.rope_frequencies = read_rope_frequencies(config, shape.head_width); },
      [&] { decoder.norm_epsilon = read_norm_epsilon(config["rms_norm_eps"]); },
      [&] { decoder.tied_head = config["tie_word_embeddings"].flag_or(false); });
  return decoder;
}

}  // namespace assay
