#include <fmt/ranges.h>

#include <array>
#include <ranges>

#include "base/faults.h"
#include "models/architecture.h"
#include "models/decoder.h"

namespace assay {
namespace {

void read_attention_bias(const Field& config, DecoderConfig& decoder) {
  decoder.qkv_bias = decoder.output_bias = config["attention_bias"].flag_or(false);
}

// Each function gives the defaults and options of transformers' class of that name.

std::unique_ptr<const Architecture> llama(const Field& config) {
  DecoderConfig decoder;
  independently([&] { decoder = read_decoder_config(config, {.context = 2048}); },
                [&] { read_attention_bias(config, decoder); },
                [&] { decoder.mlp_bias = config["mlp_bias"].flag_or(false); });
  return decoder_architecture(std::move(decoder));
}

std::unique_ptr<const Architecture> qwen2(const Field& config) {
  DecoderConfig decoder = read_decoder_config(config, {.context = 32768});
  decoder.qkv_bias = true;
  return decoder_architecture(std::move(decoder));
}

std::unique_ptr<const Architecture> qwen3(const Field& config) {
  DecoderConfig decoder;
  independently(
      [&] { decoder = read_decoder_config(config, {.context = 32768, .head_width = 128}); },
      [&] { read_attention_bias(config, decoder); });
  decoder.head_norms = true;
  return decoder_architecture(std::move(decoder));
}

struct Family {
  std::string_view model_type;
  std::string_view architecture;
  std::unique_ptr<const Architecture> (*read)(const Field&);
};

constexpr std::array<Family, 3> kFamilies{{
    {"llama", "LlamaForCausalLM", llama},
    {"qwen2", "Qwen2ForCausalLM", qwen2},
    {"qwen3", "Qwen3ForCausalLM", qwen3},
}};

void require_class(const Field& field, const Family& family) {
  const auto classes = field.one_or_many();
  if (classes.empty() || std::ranges::count(classes, family.architecture, &Field::text) > 0) return;
  field.reject(fmt::format("unknown architecture '{}'; of this family assay runs {}",
                           classes.front().text(), family.architecture));
}

}  // namespace

std::unique_ptr<const Architecture> read_architecture(const Field& config) {
  const std::string model_type = config["model_type"].text();
  const auto* family = std::ranges::find(kFamilies, model_type, &Family::model_type);
  if (family == kFamilies.end()) {
    config["model_type"].reject(
        fmt::format("unknown architecture '{}'; assay runs {}", model_type,
                    fmt::join(kFamilies | std::views::transform(&Family::model_type), ", ")));
  }
  std::unique_ptr<const Architecture> architecture;
  independently([&] { require_class(config["architectures"], *family); },
                [&] { architecture = family->read(config); });
  return architecture;
}

}  // namespace assay
