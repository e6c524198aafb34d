#pragma once

#include <optional>
#include <string>

namespace assay {

/// Starts every message about a model's files.
inline constexpr const char* kModelFlag = "--model_dir";

/// The model flags as they were typed. They are judged together, so their order does not matter and
/// one run reports every fault.
struct ModelOptions {
  /// The flags that choose the methods of the language model, or of the vision tower.
  struct Quantization {
    std::optional<std::string> type;
    std::optional<std::string> cfg;
  };

  std::optional<std::string> model_dir;  ///< A folder or a hub name.
  Quantization quant;
  Quantization vit_quant;
  std::optional<std::string> hardware_platform;
  std::optional<std::string> data_type;
  std::optional<std::string> llm_kv_type;
  std::optional<int> llm_kv_quant_group_size;
  std::optional<int> cache_tokens;  ///< Unset: by the memory that the weights leave.
  std::optional<double> mem_fraction;
  bool disable_cudagraph = false;

  /// The model as it is stored, on the same hardware.
  ModelOptions baseline() const {
    return {.model_dir = model_dir,
            .hardware_platform = hardware_platform,
            .cache_tokens = cache_tokens,
            .mem_fraction = mem_fraction,
            .disable_cudagraph = disable_cudagraph};
  }
};

}  // namespace assay
