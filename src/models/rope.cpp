#include "models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace assay {
namespace {

double positive(const Field& field) {
  if (field.number() <= 0) field.expected("a positive number");
  return field.number();
}

Field either(const Field& preferred, const Field& otherwise) {
  return preferred.is_null() ? otherwise : preferred;
}

/// Slows the waves that are long beside the original context, keeps short ones, and blends between.
void scale_as_llama3(const Field& config, const Field& scaling, std::vector<float>& frequencies) {
  const double factor = positive(scaling["factor"]);
  const double low = positive(scaling["low_freq_factor"]);
  const double high = positive(scaling["high_freq_factor"]);
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  const double context = positive(either(config[kOriginal], scaling[kOriginal]));
  if (high <= low) scaling["high_freq_factor"].reject("must be greater than low_freq_factor");
  for (float& frequency : frequencies) {
    const double turns = context * frequency / (2 * std::numbers::pi);
    const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
    frequency = static_cast<float>(frequency * (kept + (1 - kept) / factor));
  }
}

}  // namespace

std::vector<float> read_rope_frequencies(const Field& config, std::size_t head_width) {
  // transformers 5 writes rope_parameters; earlier versions, rope_scaling and top-level keys.
  const Field scaling =
      config[config["rope_scaling"].members().empty() ? "rope_parameters" : "rope_scaling"];
  const Field share = either(scaling["partial_rotary_factor"], config["partial_rotary_factor"]);
  if (share.number_or(1) != 1) share.unsupported("only 1");
  const Field base = either(scaling["rope_theta"], config["rope_theta"]);
  const auto theta = static_cast<float>(base.is_null() ? 1e4 : positive(base));

  std::vector<float> frequencies(head_width / 2);
  for (std::size_t i = 0; i < frequencies.size(); ++i) {
    frequencies[i] =
        1 / std::pow(theta, static_cast<float>(2 * i) / static_cast<float>(head_width));
  }

  const Field named = either(scaling["rope_type"], scaling["type"]);
  const std::string type = named.text_or("default");
  if (type == "llama3") {
    scale_as_llama3(config, scaling, frequencies);
  } else if (type == "linear") {
    const auto factor = static_cast<float>(positive(scaling["factor"]));
    for (float& frequency : frequencies) frequency /= factor;
  } else if (type != "default" && type != "dynamic") {  // Which changes nothing within the context.
    named.unsupported("default, dynamic, linear and llama3");
  }
  return frequencies;
}

}  // namespace assay
