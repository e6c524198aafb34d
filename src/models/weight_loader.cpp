#include "models/weight_loader.h"

#include <algorithm>
#include <memory>

#include "quant/balance.h"
#include "quant/quantize.h"

namespace assay {

FloatMatrix WeightLoader::matrix(const std::string& module) const {
  const std::string name = module + ".weight";
  const StoredTensor& tensor = *sources_.at(name).stored->tensor;
  return {name, *tensor.element, tensor.shape[0], tensor.shape[1], tensor.bytes};
}

float WeightLoader::largest_in_fused(const std::vector<std::string>& modules,
                                     const WeightSource& part) const {
  float largest = 0;
  for (const std::string& module : modules) {
    const WeightSource& other = sources_.at(module + ".weight");
    if (other.fused != part.fused || other.format != part.format) continue;
    largest = std::max(largest, largest_magnitude(matrix(module), pool_));
  }
  return largest;
}

std::vector<float> WeightLoader::vector(const std::string& name) const {
  const StoredTensor& tensor = *sources_.at(name).stored->tensor;
  const FloatMatrix row{name, *tensor.element, 1, tensor.shape[0], tensor.bytes};
  std::vector<float> values(row.columns);
  row.read_row(0, values);
  row.require_finite(values);
  return values;
}

bool WeightLoader::tied(const std::string& first, const std::string& second) const {
  const WeightSource& one = sources_.at(first + ".weight");
  const WeightSource& other = sources_.at(second + ".weight");
  return one.stored == other.stored && one.format == other.format && one.rounding == other.rounding;
}

RmsNorm WeightLoader::norm(const std::string& module, float epsilon) const {
  return {vector(module + ".weight"), epsilon};
}

std::vector<LinearSpec::Part> WeightLoader::parts(const std::vector<std::string>& modules,
                                                  const Magnitudes& input) const {
  std::vector<FloatMatrix> rotated;
  for (const std::string& module : modules) {
    if (sources_.at(module + ".weight").format.rotated) rotated.push_back(matrix(module));
  }
  std::shared_ptr<const Rotation> rotation;
  if (!rotated.empty()) {
    rotation = std::make_shared<const Rotation>(
        input ? balance(rotated, input(), pool_) : std::vector<float>(rotated.front().columns, 1));
  }

  std::vector<LinearSpec::Part> parts;
  for (const std::string& module : modules) {
    const WeightSource& source = sources_.at(module + ".weight");
    QuantizeOptions options{source.rounding, rotation};
    if (has_tensor_scale(source.format)) options.largest = largest_in_fused(modules, source);
    const std::string bias = module + ".bias";
    parts.push_back({quantize(matrix(module), source.format, pool_, options),
                     sources_.contains(bias) ? vector(bias) : std::vector<float>()});
  }
  return parts;
}

std::vector<float> WeightLoader::output_magnitudes(const std::string& module,
                                                   std::span<const float> input) const {
  return assay::output_magnitudes(matrix(module), input, pool_);
}

void WeightLoader::release() const { stored_.release(); }

}  // namespace assay
