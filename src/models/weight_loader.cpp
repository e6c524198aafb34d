#include "models/weight_loader.h"

#include <algorithm>
#include <memory>

#include "quant/balance.h"
#include "quant/quantize.h"

namespace assay {
namespace {

/// Smaller matrices stay mapped until their layer is loaded, since some are read again.
constexpr std::size_t kLargeMatrixBytes = std::size_t{32} << 20;

}  // namespace

const WeightSource& WeightLoader::source_of(const std::string& module) const {
  return sources_.at(module + ".weight");
}

float WeightLoader::largest_in_fused(const std::vector<std::string>& modules,
                                     const WeightSource& part) const {
  float largest = 0;
  for (const std::string& module : modules) {
    const WeightSource& other = source_of(module);
    if (other.stored->quantized || other.fused != part.fused || other.format != part.format)
      continue;
    largest = std::max(largest, largest_magnitude(*other.stored->floats, pool_));
  }
  return largest;
}

Matrix WeightLoader::matrix(const std::string& module, const std::vector<std::string>& siblings,
                            const std::shared_ptr<const Rotation>& rotation) const {
  const WeightSource& source = source_of(module);
  if (source.stored->quantized) {
    Matrix decoded = source.stored->quantized->decode(pool_);
    decoded.format.activations = source.format.activations;
    return decoded;
  }
  QuantizeOptions options{source.rounding, rotation};
  if (has_tensor_scale(source.format)) options.largest = largest_in_fused(siblings, source);
  return quantize(*source.stored->floats, source.format, pool_, options);
}

std::vector<float> WeightLoader::vector(const std::string& name) const {
  const FloatMatrix& column = *sources_.at(name).stored->floats;
  std::vector<float> values(column.rows);
  widen(column.element, column.bytes.data(), values);
  column.require_finite(values);
  return values;
}

bool WeightLoader::tied(const std::string& first, const std::string& second) const {
  return source_of(first).same_matrix(source_of(second));
}

RmsNorm WeightLoader::norm(const std::string& module, float epsilon) const {
  return {vector(module + ".weight"), epsilon};
}

std::vector<LinearSpec::Part> WeightLoader::parts(const std::vector<std::string>& modules,
                                                  const Magnitudes& input) const {
  std::vector<FloatMatrix> rotated;
  for (const std::string& module : modules) {
    const WeightSource& source = source_of(module);
    if (source.format.rotated) rotated.push_back(*source.stored->floats);
  }
  std::shared_ptr<const Rotation> rotation;
  if (!rotated.empty()) {
    rotation = std::make_shared<const Rotation>(
        input ? balance(rotated, input(), pool_) : std::vector<float>(rotated.front().columns, 1));
  }

  std::vector<LinearSpec::Part> parts;
  for (const std::string& module : modules) {
    const std::string bias = module + ".bias";
    parts.push_back({matrix(module, modules, rotation),
                     sources_.contains(bias) ? vector(bias) : std::vector<float>()});
    // Packing is about to make another copy.
    if (parts.back().matrix.codes.size() > kLargeMatrixBytes) release();
  }
  return parts;
}

std::vector<float> WeightLoader::output_magnitudes(const std::string& module,
                                                   std::span<const float> input) const {
  const StoredWeight& stored = *source_of(module).stored;
  return stored.quantized ? assay::output_magnitudes(stored.quantized->decode(pool_), input, pool_)
                          : assay::output_magnitudes(*stored.floats, input, pool_);
}

void WeightLoader::release() const { stored_.release(); }

}  // namespace assay
