#include "checkpoint/generation_config.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/mapped_file.h"
#include "checkpoint/config.h"

namespace assay {
namespace {

void add_eos_tokens(const Config& config, std::vector<Token>& tokens) {
  for (const int token :
       config.find<std::vector<int>>("eos_token_id").value_or(std::vector<int>())) {
    if (token < 0) config.reject("eos_token_id", fmt::format("{} is not a token id", token));
    tokens.push_back(token);
  }
  std::ranges::sort(tokens);
  tokens.erase(std::ranges::unique(tokens).begin(), tokens.end());
}

template <class T>
std::optional<T> find_between(const Config& config, std::string_view key, T low,
                              T high = std::numeric_limits<int>::max()) {
  const std::optional<T> value = config.find<T>(key);
  if (value && *value < low) config.reject(key, fmt::format("{} is below {}", *value, low));
  if (value && *value > high) config.reject(key, fmt::format("{} is above {}", *value, high));
  return value;
}

/// Settings that change which tokens transformers picks, and that the sampler does not have.
void refuse_unsupported(const Config& config) {
  constexpr std::string_view kReason =
      "is not supported; remove it, in a copy of the model's folder";
  constexpr std::pair<std::string_view, double> kNeutralValues[] = {
      {"epsilon_cutoff", 0}, {"eta_cutoff", 0},     {"guidance_scale", 1},
      {"min_length", 0},     {"min_new_tokens", 0}, {"no_repeat_ngram_size", 0},
      {"num_beams", 1},      {"penalty_alpha", 0},  {"typical_p", 1}};
  for (const auto& [key, neutral] : kNeutralValues) {
    if (config.find<double>(key).value_or(neutral) != neutral) config.reject(key, kReason);
  }
  for (const std::string_view key : {"begin_suppress_tokens", "suppress_tokens"}) {
    if (!config.find<std::vector<int>>(key).value_or(std::vector<int>()).empty())
      config.reject(key, kReason);
  }
  for (const std::string_view key :
       {"bad_words_ids", "exponential_decay_length_penalty", "forced_bos_token_id",
        "forced_eos_token_id", "sequence_bias", "stop_strings", "top_h", "watermarking_config"}) {
    if (config.has(key)) config.reject(key, kReason);
  }
}

}  // namespace

GenerationConfig read_generation_config(const std::filesystem::path& folder) {
  GenerationConfig generation;
  add_eos_tokens(Config::read(folder / "config.json"), generation.eos_tokens);

  const std::filesystem::path path = folder / "generation_config.json";
  if (!is_present(path)) return generation;

  const Config config = Config::read(path);
  refuse_unsupported(config);
  add_eos_tokens(config, generation.eos_tokens);
  generation.do_sample = config.find<bool>("do_sample");
  generation.temperature = find_between(config, "temperature", 0.0);
  generation.top_k = find_between(config, "top_k", -1);  // vLLM's "off" is -1, transformers' is 0.
  if (generation.top_k == -1) generation.top_k = 0;
  generation.top_p = find_between(config, "top_p", 0.0, 1.0);
  generation.min_p = find_between(config, "min_p", 0.0, 1.0);
  generation.repetition_penalty = find_between(config, "repetition_penalty", 0.0);
  if (generation.repetition_penalty == 0.0F) config.reject("repetition_penalty", "must be above 0");
  return generation;
}

}  // namespace assay
