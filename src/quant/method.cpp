#include "quant/method.h"

#include <algorithm>
#include <utility>

namespace assay {
namespace {

using enum Element;
using enum Platform;

constexpr Format kRotatedInt8{.weights = {kInt8}, .activations = {kInt8}, .rotated = true};
constexpr Format kRotatedInt4{
    .weights = {kInt4}, .activations = {kInt8}, .rotated = true, .grids = true};

/// A method that leaves the embedding and the head alone, as its source does.
Method layers_only(std::string_view name, std::vector<std::string_view> aliases,
                   std::string_view summary, Format layers, Rounding rounding = Rounding::kEven) {
  return {name, std::move(aliases), summary, layers, {}, {kCpu, kCuda}, rounding};
}

std::vector<Method> make_table() {
  return {
      {"none", {}, "the checkpoint's own precision", {}, {}, {kCpu, kCuda, kMusa}},
      {"q8", {}, "8 bits, rotated; close to lossless", kRotatedInt8, kRotatedInt8, {kCpu, kCuda}},
      {"q4",
       {},
       "4.5 bits, rotated; embedding and head at 8",
       kRotatedInt4,
       kRotatedInt8,
       {kCpu, kCuda}},

      // LightLLM's.
      layers_only("w8a8", {"w8a8-vllm"}, "INT8 per row and per token", {{kInt8}, {kInt8}}),
      layers_only("fp8w8a8", {"fp8w8a8-vllm"}, "FP8 per row and per token", {{kFloat8}, {kFloat8}}),
      layers_only("fp8w8a8-pt", {"fp8w8a8-pt-triton", "fp8w8a8-pt-vllm", "fp8w8a8-pt-sgl"},
                  "FP8 per fused matrix and per token", {{kFloat8, kPerTensor}, {kFloat8}}),
      layers_only(
          "fp8w8a8-b128", {"fp8w8a8-b128-triton", "fp8w8a8-b128-vllm", "fp8w8a8-b128-deepgemm"},
          "FP8 per 128x128 block and per 128 inputs", {{kFloat8, {128, 128}}, {kFloat8, {1, 128}}}),
      layers_only("fp8w8a8g128", {"fp8w8a8g128-triton"}, "FP8 per row and per 128 inputs",
                  {{kFloat8}, {kFloat8, {1, 128}}}),
      layers_only("fp8w8a8g64", {"fp8w8a8g64-triton"}, "FP8 per row and per 64 inputs",
                  {{kFloat8}, {kFloat8, {1, 64}}}),
      layers_only("fp4fp8-b32-deepgemm", {}, "FP4 by FP8, a power of two per 32",
                  {{kFloat4, {1, 32}, kPowerOfTwo}, {kFloat8, {1, 32}, kPowerOfTwo}},
                  Rounding::kTowardZero),
      {.name = "awq",
       .aliases = {"awq_marlin"},
       .summary = "an AutoAWQ checkpoint, as stored",
       .platforms = {kCpu, kCuda},
       .checkpoint = "awq"},

      // TensorRT-LLM's.
      layers_only("W8A16", {}, "INT8 weights per row", {{kInt8}, kUnquantizedInput},
                  Rounding::kAway),
      layers_only("W4A16", {}, "INT4 weights per row", {{kInt4}, kUnquantizedInput},
                  Rounding::kAway),
      layers_only("NVFP4", {}, "FP4 with an FP8 scale per 16", {kNvFp4, kNvFp4}),

      // The Ascend toolkit's profiles. Its W8A8 is w8a8.
      {"BF16",
       {},
       "bfloat16 throughout",
       unquantized(kBFloat16),
       unquantized(kBFloat16),
       {kCpu, kCuda}},
      layers_only("W4A8", {}, "INT4 per row by INT8 per token", {{kInt4}, {kInt8}}),
      layers_only("W4A4", {}, "INT4 per row and per token", {{kInt4}, {kInt4}}),
  };
}

}  // namespace

std::span<const Method> methods() {
  static const std::vector<Method> table = make_table();
  return table;
}

Format with_data_type(Format format, Element data_type) {
  if (format.weights.quantized() && !format.activations.quantized()) {
    format.activations = unquantized(data_type).activations;
  }
  return format;
}

bool Method::runs_on(Platform platform) const {
  return std::ranges::count(platforms, platform) > 0;
}

}  // namespace assay
