#pragma once

#include <fmt/format.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "models/architecture.h"
#include "support/random_weights.h"
#include "support/safetensors_writer.h"
#include "support/temp_dir.h"

namespace assay::testing {

using Tensors = std::vector<TensorToWrite>;

/// A checkpoint of random weights, in sizes that fill no tile.
class TinyModel {
 public:
  /// Keys of config.json, with their values as JSON.
  using Settings = std::map<std::string, std::string>;

  explicit TinyModel(const Settings& changes = {}) {
    configure(changes);
    unsigned seed = 0;
    for (const WeightSpec& weight :
         read_architecture(Field::read(path() / "config.json"))->weights()) {
      if (weight.part == "lm_head" && !weight.tied_to.empty()) continue;
      const bool gain = weight.shape.size() == 1 && weight.name.ends_with(".weight");
      const std::size_t count = weight.shape[0] * (weight.shape.size() == 2 ? weight.shape[1] : 1);
      tensors_.push_back(
          {weight.name, "BF16", weight.shape,
           stored_as(Element::kBFloat16, normal_values(count, ++seed, 0.1F, gain ? 1 : 0))});
    }
    save();
  }

  const std::filesystem::path& path() const { return folder_.path(); }

  /// Rewrites config.json alone.
  void configure(const Settings& changes) {
    for (const auto& [key, value] : changes) settings_[key] = value;
    std::vector<std::string> members;
    for (const auto& [key, value] : settings_)
      members.push_back(fmt::format("\"{}\": {}", key, value));
    folder_.write("config.json", fmt::format("{{{}}}", fmt::join(members, ", ")));
  }

  void edit_tensors(const std::function<void(std::vector<TensorToWrite>&)>& edit) {
    edit(tensors_);
    save();
  }

 private:
  void save() const { write_safetensors(path() / "model.safetensors", tensors_); }

  TempDir folder_;
  Settings settings_{{"model_type", "\"llama\""},     {"vocab_size", "275"},
                     {"hidden_size", "72"},           {"intermediate_size", "150"},
                     {"num_hidden_layers", "2"},      {"num_attention_heads", "6"},
                     {"num_key_value_heads", "2"},    {"head_dim", "20"},
                     {"tie_word_embeddings", "true"}, {"max_position_embeddings", "1024"}};
  std::vector<TensorToWrite> tensors_;
};

}  // namespace assay::testing
