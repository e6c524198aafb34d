#pragma once

#include <gmock/gmock.h>

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "models/weight_loader.h"
#include "quant/method.h"
#include "support/quantized_model.h"

namespace assay::testing {

inline StoredWeights stored_weights(const std::filesystem::path& folder, bool with_tensors = true) {
  const Field config = Field::read(folder / "config.json");
  return {folder, config, *read_architecture(config),
          with_tensors ? std::make_unique<const Checkpoint>(folder) : nullptr};
}

inline TensorToWrite& named(Tensors& tensors, std::string_view name) {
  const auto found = std::ranges::find(tensors, name, &TensorToWrite::name);
  if (found == tensors.end()) fail("the test's model has no {}", name);
  return *found;
}

inline Matrix decoded(const StoredWeights& stored, std::string_view name) {
  WorkerPool pool(2);
  return stored.at(name).quantized.value().decode(pool);
}

inline std::vector<float> values_of(const Matrix& matrix) {
  std::vector<float> values;
  for (std::size_t row = 0; row < matrix.rows; ++row) {
    std::ranges::copy(dequantize_row(matrix, row), std::back_inserter(values));
  }
  return values;
}

struct LoadOptions {
  std::optional<Format> plain_layers;  ///< What the layers' unquantized matrices become.
  bool float_activations = false;      ///< Whatever the checkpoint declares.
  bool stored_cache = false;
};

/// For a few tokens, with float32 as the data type.
inline std::vector<float> logits_of(const TinyModel& files, const LoadOptions& options = {}) {
  const auto architecture = read_architecture(Field::read(files.path() / "config.json"));
  const StoredWeights stored = stored_weights(files.path());
  WeightSources sources;
  for (const WeightSpec& spec : architecture->weights()) {
    const StoredWeight& weight = stored.at(spec.name);
    Format format = weight.quantized ? weight.format : unquantized(Element::kFloat32);
    if (!weight.quantized && spec.layer) format = options.plain_layers.value_or(format);
    if (options.float_activations) format = {format.weights, {Element::kFloat32}};
    sources[spec.name] = {&weight, with_data_type(format, Element::kFloat32), {}, spec.fused};
  }
  WorkerPool pool(2);
  const auto model =
      architecture->load({stored, sources, pool}, cpu::make_backend(pool),
                         {1, options.stored_cache ? stored.cache_format() : std::nullopt});
  const std::array<PageId, 1> pages{0};
  model->forward({{3, 1, 4, 1, 5, 9, 2, 274}, {{0, 8, 8, pages}}});
  const std::span<const float> logits = model->logits(0, 8);
  return {logits.begin(), logits.end()};
}

/// Of a plain model with these values in place of its own.
inline std::vector<float> logits_with(const Dequantized& values,
                                      const TinyModel::Settings& settings = {}) {
  TinyModel model(settings);
  model.edit_tensors([&](Tensors& tensors) {
    for (const auto& [name, matrix] : values) {
      named(tensors, name) = floats(name, named(tensors, name).shape, matrix);
    }
  });
  return logits_of(model);
}

/// Relative to the length of `expected`.
inline double distance(const std::vector<float>& expected, const std::vector<float>& actual) {
  const double squares = dot(expected, expected) - 2 * dot(expected, actual) + dot(actual, actual);
  return std::sqrt(std::max(squares, 0.0) / dot(expected, expected));
}

/// Sums in another order move a few cached values to the next bfloat16, which is 2^-8 away.
inline constexpr double kRoundingAlone = 1e-3;

}  // namespace assay::testing
