#include "models/rope.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace assay {
namespace {

double positive(const Config& config, std::string_view key) {
  const auto value = config.get<double>(key);
  if (!(value > 0) || !std::isfinite(value))
    config.reject(key, fmt::format("{} is not a positive number", value));
  return value;
}

/// Slows the waves that are long beside the original context, keeps short ones, and blends between.
void scale_as_llama3(const Config& config, const Config& scaling, std::vector<float>& frequencies) {
  const double factor = positive(scaling, "factor");
  const double low = positive(scaling, "low_freq_factor");
  const double high = positive(scaling, "high_freq_factor");
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  const double context = positive(config.has(kOriginal) ? config : scaling, kOriginal);
  if (high <= low) scaling.reject("high_freq_factor", "must be greater than low_freq_factor");
  for (float& frequency : frequencies) {
    const double turns = context * frequency / (2 * std::numbers::pi);
    const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
    frequency = static_cast<float>(frequency * (kept + (1 - kept) / factor));
  }
}

}  // namespace

std::vector<float> read_rope_frequencies(const Config& config, std::size_t head_width) {
  // transformers 5 writes rope_parameters; earlier versions, rope_scaling and top-level keys.
  std::optional<Config> scaling = config.find<Config>("rope_scaling");
  if (!scaling || scaling->empty()) scaling = config.find<Config>("rope_parameters");
  const auto holder = [&](std::string_view key) -> const Config& {
    return scaling && scaling->has(key) ? *scaling : config;
  };
  if (const Config& owner = holder("partial_rotary_factor");
      owner.find<double>("partial_rotary_factor").value_or(1) != 1) {
    owner.reject("partial_rotary_factor", "only 1 is supported");
  }
  const Config& owner = holder("rope_theta");
  const auto theta =
      static_cast<float>(owner.has("rope_theta") ? positive(owner, "rope_theta") : 1e4);

  std::vector<float> frequencies(head_width / 2);
  for (std::size_t i = 0; i < frequencies.size(); ++i) {
    frequencies[i] =
        1 / std::pow(theta, static_cast<float>(2 * i) / static_cast<float>(head_width));
  }
  if (!scaling) return frequencies;

  const std::string_view key = scaling->has("rope_type") ? "rope_type" : "type";
  const std::string type = scaling->find<std::string>(key).value_or("default");
  if (type == "llama3") {
    scale_as_llama3(config, *scaling, frequencies);
  } else if (type == "linear") {
    const auto factor = static_cast<float>(positive(*scaling, "factor"));
    for (float& frequency : frequencies) frequency /= factor;
  } else if (type != "default" && type != "dynamic") {  // Which changes nothing within the context.
    scaling->reject(
        key, fmt::format("'{}' is not supported; default, dynamic, linear and llama3 are", type));
  }
  return frequencies;
}

}  // namespace assay
