#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "quant/levels.h"
#include "support/tiny_model.h"

// Turns a TinyModel into a quantized checkpoint, one number at a time and with none of the code
// that reads one.

namespace assay::testing {

/// A matrix rounded to some Coding.
struct Rounded {
  Coding coding;
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::size_t block_rows = 0;
  std::size_t groups = 0;
  std::vector<int> group_of;  ///< For each column.
  std::vector<int> codes;     ///< A signed integer, or the bits of a float.
  std::vector<float> scales;
  std::vector<int> zero_points;
  float outer_scale = 1;
  std::vector<float> values;  ///< What the codes stand for.

  std::size_t block_of(std::size_t row, std::size_t column) const {
    return row / coding.block.rows * groups + group_of[column];
  }
  int code(std::size_t row, std::size_t column) const { return codes[row * columns + column]; }
  int zero_point(std::size_t row, std::size_t group) const {
    return zero_points[row * groups + group];
  }
};

/// With `act_order`, the columns of a group are scattered.
inline Rounded round_matrix(const TensorToWrite& bfloat16s, const Coding& coding, bool act_order) {
  Rounded m{coding, bfloat16s.shape[0], bfloat16s.shape[1]};
  m.block_rows = divide_up(m.rows, coding.block.rows);
  m.groups = divide_up(m.columns, coding.block.columns);
  for (std::size_t i = 0; i < m.columns; ++i) m.group_of.push_back(i / coding.block.columns);
  if (act_order) std::ranges::shuffle(m.group_of, std::mt19937(m.rows));
  m.values.resize(m.rows * m.columns);
  widen(Element::kBFloat16, reinterpret_cast<const std::byte*>(bfloat16s.bytes.data()), m.values);

  std::vector<float> least(m.block_rows * m.groups);
  std::vector<float> most(least.size());
  for (std::size_t i = 0; i < m.values.size(); ++i) {
    const std::size_t block = m.block_of(i / m.columns, i % m.columns);
    least[block] = std::min(least[block], m.values[i]);
    most[block] = std::max(most[block], m.values[i]);
  }
  const Levels levels = levels_of(coding.element);
  if (coding.has_outer_scale()) m.outer_scale = 0x1p-11F;  // Its reciprocal is exact too.
  for (std::size_t block = 0; block < least.size(); ++block) {
    const float step = coding.zero_points
                           ? (most[block] - least[block]) / (levels.highest - levels.lowest)
                           : std::max(most[block], -least[block]) / levels.highest;
    m.scales.push_back(rounded(coding.scale, step / m.outer_scale));
    const float zero = rounded(coding.element, levels.lowest - least[block] / step);
    m.zero_points.push_back(coding.zero_points ? zero : 0);
  }
  for (std::size_t i = 0; i < m.values.size(); ++i) {
    const std::size_t block = m.block_of(i / m.columns, i % m.columns);
    const float level = rounded(
        coding.element, m.values[i] / (m.scales[block] * m.outer_scale) + m.zero_points[block]);
    std::byte bits{};
    narrow(coding.element, {&level, 1}, &bits);
    m.codes.push_back(static_cast<std::int8_t>(bits));
    m.values[i] = (level - m.zero_points[block]) * m.scales[block] * m.outer_scale;
  }
  return m;
}

/// A tensor of Words, whose field `i` of `bits` at (`row`, `column`) is `field(row, column, i)`.
template <class Word, class FieldAt>
TensorToWrite packed(const char* name, const char* dtype, std::size_t rows, std::size_t columns,
                     int bits, const FieldAt& field) {
  TensorToWrite tensor{name, dtype, {rows, columns}};
  for (std::size_t at = 0; at < rows * columns; ++at) {
    std::uint64_t word = 0;
    for (std::size_t i = 0; i < 8 * sizeof(Word) / bits; ++i) {
      const std::uint64_t value = field(at / columns, at % columns, i);
      word |= (value & ((std::uint64_t{1} << bits) - 1)) << (i * bits);
    }
    tensor.bytes.append(reinterpret_cast<const char*>(&word), sizeof(Word));
  }
  return tensor;
}

inline TensorToWrite floats(std::string name, std::vector<std::size_t> shape,
                            const std::vector<float>& values, Element element = Element::kFloat32) {
  const std::map<Element, std::string> dtypes{{Element::kFloat32, "F32"},
                                              {Element::kFloat16, "F16"},
                                              {Element::kBFloat16, "BF16"},
                                              {Element::kFloat8, "F8_E4M3"},
                                              {Element::kPowerOfTwo, "F8_E8M0"}};
  std::string bytes(values.size() * unpacked_bytes(element), 0);
  narrow(element, values, reinterpret_cast<std::byte*>(bytes.data()));
  return {std::move(name), dtypes.at(element), std::move(shape), bytes};
}

/// [groups, rows], as AWQ and GPTQ have them.
inline TensorToWrite transposed_scales(const Rounded& m) {
  std::vector<float> scales(m.scales.size());
  for (std::size_t i = 0; i < scales.size(); ++i) {
    scales[i] = m.scales[i % m.rows * m.groups + i / m.rows];
  }
  return floats("scales", {m.groups, m.rows}, scales, m.coding.scale);
}

/// The values of each quantized matrix, by its name as a plain tensor.
using Dequantized = std::map<std::string, std::vector<float>>;

/// How to store some matrices.
struct Export {
  Coding coding;
  std::function<Tensors(const Rounded&)> write;  ///< With names that follow the module's.
  bool act_order = false;
};

/// Quantizes the plain matrices whose names hold one of `parts`, but for those that hold one of
/// `skipped`. config.json stays as it is.
inline Dequantized quantize_tensors(TinyModel& model, const Export& how,
                                    const std::vector<std::string>& parts = {"_proj"},
                                    const std::vector<std::string>& skipped = {}) {
  Dequantized dequantized;
  model.edit_tensors([&](Tensors& tensors) {
    for (TensorToWrite& plain : std::exchange(tensors, {})) {
      const auto in_name = [&](const std::string& part) { return plain.name.contains(part); };
      if (!plain.name.ends_with(".weight") || plain.shape.size() != 2 || plain.dtype != "BF16" ||
          std::ranges::none_of(parts, in_name) || std::ranges::any_of(skipped, in_name)) {
        tensors.push_back(std::move(plain));
        continue;
      }
      const Rounded matrix = round_matrix(plain, how.coding, how.act_order);
      dequantized[plain.name] = matrix.values;
      for (TensorToWrite& tensor : how.write(matrix)) {
        tensor.name = plain.name.substr(0, plain.name.rfind('.') + 1) + tensor.name;
        tensors.push_back(std::move(tensor));
      }
    }
  });
  return dequantized;
}

inline Tensors awq_tensors(const Rounded& m) {
  const auto words = [&](const char* name, std::size_t count, auto value) {
    return packed<std::uint32_t>(
        name, "I32", count, divide_up(m.rows, 8), 4, [&](auto index, auto word, auto field) {
          const std::size_t row = 8 * word + std::array{0, 2, 4, 6, 1, 3, 5, 7}[field];
          return row < m.rows ? std::invoke(value, m, row, index) + 8 : 0;
        });
  };
  return {words("qweight", m.columns, &Rounded::code),
          words("qzeros", m.groups, &Rounded::zero_point), transposed_scales(m)};
}

/// Makes any TinyModel an AutoAWQ checkpoint. `skipped` is its modules_to_not_convert.
inline Dequantized save_as_awq(TinyModel& model, std::size_t group_size = 32,
                               const std::vector<std::string>& skipped = {}) {
  model.configure(
      {{"quantization_config", fmt::format(R"({{"quant_method": "awq", "bits": 4, "group_size": {},
                                    "version": "gemm", "zero_point": true,
                                    "modules_to_not_convert": {}}})",
                                           group_size, skipped)}});
  const Coding coding{Element::kInt4, {1, group_size}, Element::kFloat16, /*zero_points=*/true};
  return quantize_tensors(model, {coding, awq_tensors}, {"_proj"}, skipped);
}

}  // namespace assay::testing
