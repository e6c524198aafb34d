#include "models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/faults.h"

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
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  double factor = 0, low = 0, high = 0, context = 0;
  independently([&] { factor = positive(scaling["factor"]); },
                [&] { low = positive(scaling["low_freq_factor"]); },
                [&] { high = positive(scaling["high_freq_factor"]); },
                [&] { context = positive(either(config[kOriginal], scaling[kOriginal])); });
  if (high <= low) scaling["high_freq_factor"].reject("must be greater than low_freq_factor");
  for (float& frequency : frequencies) {
    const double turns = context * frequency / (2 * std::numbers::pi);
    const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
    frequency = static_cast<float>(frequency * (kept + (1 - kept) / factor));
  }
}

void require_whole_head(const Field& share) {
  if (share.number_or(1) != 1) share.unsupported("only 1");
}

std::vector<float> unscaled(const Field& base, std::size_t head_width) {
  const auto theta = static_cast<float>(base.is_null() ? 1e4 : positive(base));
  std::vector<float> frequencies(head_width / 2);
  for (std::size_t i = 0; i < frequencies.size(); ++i) {
    frequencies[i] =
        1 / std::pow(theta, static_cast<float>(2 * i) / static_cast<float>(head_width));
  }
  return frequencies;
}

void scale(const Field& config, const Field& scaling, std::vector<float>& frequencies) {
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
}

}  // namespace

std::vector<float> read_rope_frequencies(const Field& config, std::size_t head_width) {
  // transformers 5 writes rope_parameters; earlier versions, rope_scaling and top-level keys.
  const Field scaling =
      config[config["rope_scaling"].members().empty() ? "rope_parameters" : "rope_scaling"];
  const auto setting = [&](std::string_view key) { return either(scaling[key], config[key]); };
  std::vector<float> frequencies;
  independently([&] { require_whole_head(setting("partial_rotary_factor")); },
                [&] { frequencies = unscaled(setting("rope_theta"), head_width); },
                [&] { scale(config, scaling, frequencies); });
  return frequencies;
}

}  // namespace assay
