#pragma once

#include <string>

#include "support/quantized_model.h"

// The tensors and settings of the writers besides AutoAWQ.

namespace assay::testing {

inline Tensors operator+(Tensors tensors, const TensorToWrite& another) {
  tensors.push_back(another);
  return tensors;
}

inline TensorToWrite integers(const char* name, const std::vector<int>& values) {
  TensorToWrite tensor = packed<std::uint32_t>(name, "I32", values.size(), 1, 32,
                                               [&](auto i, auto, auto) { return values[i]; });
  tensor.shape.pop_back();
  return tensor;
}

/// A byte for each code, or for two of FP4.
inline TensorToWrite code_bytes(const Rounded& m, const char* name = "weight") {
  const Element element = m.coding.element;
  const std::size_t per_byte = element == Element::kFloat4 ? 2 : 1;
  const char* dtype = per_byte == 2 ? "U8" : is_integer(element) ? "I8" : "F8_E4M3";
  return packed<std::uint8_t>(
      name, dtype, m.rows, m.columns / per_byte, 8 / per_byte,
      [&](auto row, auto byte, auto field) { return m.code(row, byte * per_byte + field); });
}

inline TensorToWrite scales(const Rounded& m, const char* name = "weight_scale") {
  return floats(name, {m.block_rows, m.groups}, m.scales, m.coding.scale);
}

inline Tensors bytes_and_scales(const Rounded& m) {
  Tensors tensors{code_bytes(m), scales(m)};
  if (!m.coding.zero_points) return tensors;
  return tensors +
         packed<std::uint8_t>("weight_zero_point", "I8", m.block_rows, m.groups, 8,
                              [&](auto row, auto group, auto) { return m.zero_point(row, group); });
}

inline Tensors with_input_scale(const Rounded& m) {
  return bytes_and_scales(m) + floats("input_scale", {}, {0.0625F});
}

inline Tensors fp8_blocks(const Rounded& m) {
  return {code_bytes(m), scales(m, "weight_scale_inv")};
}

inline Tensors pack_quantized(const Rounded& m) {
  const int bits = bits_of(m.coding.element);
  const std::size_t per_word = 32 / bits;
  const int offset = 1 << (bits - 1);
  Tensors tensors{
      packed<std::uint32_t>("weight_packed", "I32", m.rows, divide_up(m.columns, per_word), bits,
                            [&](auto row, auto word, auto field) {
                              const std::size_t column = word * per_word + field;
                              return column < m.columns ? m.code(row, column) + offset : 0;
                            }),
      scales(m), integers("weight_shape", {static_cast<int>(m.rows), static_cast<int>(m.columns)})};
  if (!std::ranges::is_sorted(m.group_of)) tensors.push_back(integers("weight_g_idx", m.group_of));
  if (!m.coding.zero_points) return tensors;
  return tensors + packed<std::uint32_t>("weight_zero_point", "I32", divide_up(m.rows, per_word),
                                         m.groups, bits, [&](auto word, auto group, auto field) {
                                           const std::size_t row = word * per_word + field;
                                           return row < m.rows ? m.zero_point(row, group) + offset
                                                               : 0;
                                         });
}

inline Tensors nvfp4_pack_quantized(const Rounded& m) {
  return {code_bytes(m, "weight_packed"), scales(m),
          floats("weight_global_scale", {1}, {1 / m.outer_scale}),
          floats("input_global_scale", {1}, {256})};
}

inline Tensors modelopt_nvfp4(const Rounded& m) {
  return {code_bytes(m), scales(m), floats("weight_scale_2", {}, {m.outer_scale}),
          floats("input_scale", {}, {1.0F / 256})};
}

template <int kVersion>
Tensors gptq(const Rounded& m) {
  const int bits = bits_of(m.coding.element);
  const std::size_t per_word = 32 / bits;
  const int offset = 1 << (bits - 1);
  const auto code = [&](auto word, auto row, auto field) {
    const std::size_t column = word * per_word + field;
    return column < m.columns ? m.code(row, column) + offset : 0;
  };
  // Version 1 takes 1 from every field in one subtraction, so a field of 0 borrows from the next.
  const auto zero_word = [&](auto group, auto word, auto) {
    std::uint32_t sum = 0;
    for (std::size_t field = 0; field < per_word && word * per_word + field < m.rows; ++field) {
      const std::uint32_t point = m.zero_point(word * per_word + field, group) + offset;
      sum += (kVersion == 1 ? point - 1 : point) << (field * bits);
    }
    return sum;
  };
  return {
      packed<std::uint32_t>("qweight", "I32", divide_up(m.columns, per_word), m.rows, bits, code),
      packed<std::uint32_t>("qzeros", "I32", m.groups, divide_up(m.rows, per_word), 32, zero_word),
      transposed_scales(m), integers("g_idx", m.group_of)};
}

/// A section with one group, by default for the layers. The weights and inputs are JSON.
inline std::string compressed_tensors(std::string_view format, std::string_view weights,
                                      std::string_view inputs = "null",
                                      std::string_view target = "re:.*_proj") {
  return fmt::format(R"({{"quant_method": "compressed-tensors", "format": "{}", "config_groups":
      {{"g": {{"targets": ["{}"], "weights": {}, "input_activations": {}}}}}}})",
                     format, target, weights, inputs);
}

inline constexpr const char* kFp8Tensor = R"({"type": "float"})";
inline constexpr const char* kNvFp4Weights =
    R"({"type": "float", "num_bits": 4, "strategy": "tensor_group", "group_size": 16})";
inline constexpr const char* kNvFp4Inputs = R"({"type": "float", "num_bits": 4,
    "strategy": "tensor_group", "group_size": 16, "dynamic": "local"})";

}  // namespace assay::testing
