#include "checkpoint/generation_config.h"

#include <algorithm>
#include <utility>

#include "base/field.h"

namespace assay {
namespace {

void add_eos_tokens(const Field& config, std::vector<Token>& tokens) {
  for (const Field& id : config["eos_token_id"].one_or_many()) tokens.push_back(id.integer(0));
  std::ranges::sort(tokens);
  tokens.erase(std::ranges::unique(tokens).begin(), tokens.end());
}

std::optional<float> not_negative(const Field& field, double most = Field::kAny) {
  if (field.is_null()) return std::nullopt;
  if (field.number() < 0) field.expected("at least 0");
  if (field.number() > most) field.expected(fmt::format("at most {}", most));
  return field.number();
}

/// Settings that change which tokens transformers picks, and that the sampler does not have.
void refuse_unsupported(const Field& config) {
  constexpr std::string_view kReason =
      "is not supported; remove it, in a copy of the model's folder";
  constexpr std::pair<std::string_view, double> kNeutralValues[] = {
      {"epsilon_cutoff", 0}, {"eta_cutoff", 0},     {"guidance_scale", 1},
      {"min_length", 0},     {"min_new_tokens", 0}, {"no_repeat_ngram_size", 0},
      {"num_beams", 1},      {"penalty_alpha", 0},  {"typical_p", 1}};
  for (const auto& [key, neutral] : kNeutralValues) {
    if (config[key].number_or(neutral) != neutral) config[key].reject(kReason);
  }
  for (const std::string_view key : {"begin_suppress_tokens", "suppress_tokens"}) {
    if (!config[key].one_or_many().empty()) config[key].reject(kReason);
  }
  for (const std::string_view key :
       {"bad_words_ids", "exponential_decay_length_penalty", "forced_bos_token_id",
        "forced_eos_token_id", "sequence_bias", "stop_strings", "top_h", "watermarking_config"}) {
    if (!config[key].is_null()) config[key].reject(kReason);
  }
}

}  // namespace

GenerationConfig read_generation_config(const std::filesystem::path& folder) {
  GenerationConfig generation;
  add_eos_tokens(Field::read(folder / "config.json"), generation.eos_tokens);

  const Field config = Field::read_if_present(folder / "generation_config.json");
  refuse_unsupported(config);
  add_eos_tokens(config, generation.eos_tokens);
  if (const Field sample = config["do_sample"]; !sample.is_null()) {
    generation.do_sample = sample.flag();
  }
  if (const Field k = config["top_k"]; !k.is_null()) {
    generation.top_k = std::max(0, k.integer(-1));  // vLLM's "off" is -1, transformers' is 0.
  }
  generation.temperature = not_negative(config["temperature"]);
  generation.top_p = not_negative(config["top_p"], 1);
  generation.min_p = not_negative(config["min_p"], 1);
  const Field penalty = config["repetition_penalty"];
  generation.repetition_penalty = not_negative(penalty);
  if (generation.repetition_penalty == 0.0F) penalty.reject("must be above 0");
  return generation;
}

}  // namespace assay
