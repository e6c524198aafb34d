#include "models/stored_weights.h"

#include <fmt/ranges.h>

#include <set>
#include <string>

#include "base/error.h"

namespace assay {
namespace {

constexpr std::size_t kFaultsShown = 12;

/// Older checkpoints store this table, which transformers also computes anew from the config.
bool is_derived(std::string_view name) { return name.ends_with(".rotary_emb.inv_freq"); }

std::vector<const StoredTensor*> match_tensors(std::span<const WeightSpec> weights,
                                               const Checkpoint& checkpoint,
                                               const std::filesystem::path& folder) {
  const Checkpoint::Tensors& stored = checkpoint.tensors();
  std::vector<const StoredTensor*> tensors;
  std::vector<std::string> faults;
  std::set<std::string_view> used;
  for (const WeightSpec& weight : weights) {
    auto found = stored.find(weight.name);
    if (found == stored.end() && !weight.tied_to.empty()) found = stored.find(weight.tied_to);
    if (found == stored.end()) {
      faults.push_back(fmt::format("'{}' is missing", weight.name));
      continue;
    }
    const auto& [name, tensor] = *found;
    tensors.push_back(&tensor);
    if (!used.insert(name).second) continue;
    if (!tensor.element) {
      faults.push_back(fmt::format("'{}' is {}, not BF16, F16 or F32", name, tensor.dtype));
    } else if (tensor.shape != weight.shape) {
      faults.push_back(fmt::format("'{}' has shape {}, not {}", name, tensor.shape, weight.shape));
    }
  }
  for (const auto& [name, tensor] : stored) {
    if (!used.contains(name) && !is_derived(name)) {
      faults.push_back(fmt::format("'{}' has no place in this model", name));
    }
  }
  if (faults.empty()) return tensors;

  if (faults.size() > kFaultsShown) {
    faults[kFaultsShown] = fmt::format("and {} more", faults.size() - kFaultsShown);
    faults.resize(kFaultsShown + 1);
  }
  refuse("{}: the weights do not match config.json; take both from the same model:\n  {}",
         folder.string(), fmt::join(faults, "\n  "));
}

}  // namespace

StoredWeights::StoredWeights(const std::filesystem::path& folder, const Field& config,
                             const Architecture& architecture,
                             std::unique_ptr<const Checkpoint> checkpoint)
    : checkpoint_(std::move(checkpoint)) {
  if (!config["quantization_config"].is_null()) {
    config["quantization_config"].reject(
        "the checkpoint is already quantized; give the unquantized model and --quant_type");
  }
  const std::vector<WeightSpec> specs = architecture.weights();
  std::vector<const StoredTensor*> tensors(specs.size());
  if (checkpoint_) {
    tensors = match_tensors(specs, *checkpoint_, folder);
    data_type_ = *tensors.front()->element;
  }
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const auto twin = weights_.find(specs[i].tied_to);
    weights_[specs[i].name] =
        twin != weights_.end() && twin->second->tensor == tensors[i]
            ? twin->second
            : std::make_shared<StoredWeight>(
                  unquantized(tensors[i] ? *tensors[i]->element : data_type_), tensors[i]);
  }
}

}  // namespace assay
