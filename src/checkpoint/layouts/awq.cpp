// AutoAWQ's GEMM layout.

#include "checkpoint/layouts/readers.h"
#include "checkpoint/layouts/settings.h"

namespace assay {
namespace {

constexpr Packing kWords{.dtype = "I32",
                         .bits = 4,
                         .offset = 8,
                         .along = Packing::Axis::kRows,
                         .transposed = true,
                         .interleaved = true};

ModuleTest containing(std::string part) {
  return [part = std::move(part)](const Module& module) { return module.name.contains(part); };
}

}  // namespace

Quantization read_awq(const Field& section, Faults& faults) {
  // The layout has zero points even where `zero_point` is false.
  Coding weights{Element::kInt4, {1, 128}, Element::kFloat16, /*zero_points=*/true};
  faults.attempt([&] {
    const Field bits = first_set(section, {"bits", "w_bit"});
    if (!bits.is_null() && bits.integer(1) != 4) bits.unsupported("4 bits");
  });
  faults.attempt([&] {
    const Field size = first_set(section, {"group_size", "q_group_size"});
    if (!size.is_null()) weights.block = read_group(size);
  });
  faults.attempt([&] { choice(first_set(section, {"version", "format"}), {"gemm"}); });
  faults.attempt([&] {
    const Field backend = section["backend"];
    if (backend.text_or("") == "llm-awq") backend.unsupported("AutoAWQ's GEMM layout");
  });
  faults.attempt([&] { require_unset(section["dynamic"], "AWQ with settings for each module"); });
  refuse_extensions(section, faults);

  Quantization quantization;
  for (const Field& part : section["modules_to_not_convert"].items(kMostPatterns)) {
    quantization.rules.push_back({containing(part.text())});
  }
  quantize_layers({.format = {weights, kUnquantizedInput},
                   .codes = {"qweight", kWords},
                   .scales = {"scales"},
                   .scales_transposed = true,
                   .zero_points = {{"qzeros", kWords}}},
                  quantization.rules);
  return quantization;
}

}  // namespace assay
