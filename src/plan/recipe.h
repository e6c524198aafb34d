#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "models/architecture.h"
#include "plan/findings.h"
#include "plan/options.h"
#include "quant/method.h"

namespace assay {

/// A method, and where the user chose it.
struct Choice {
  const Method* method = nullptr;  ///< Null if it was refused.
  std::string name;                ///< As typed.
  std::string source;              ///< Short, such as "mix_bits[2]".
  std::string where;               ///< How a message about it starts.
};

/// An item of `mix_bits`. Each `where` starts a message about its value.
struct Entry {
  std::string where;
  Choice choice;
  std::string name;  ///< Empty if it was refused.
  std::string name_where;
  /// Each layer's number, with its `where`. Unset: all layers.
  std::optional<std::map<std::size_t, std::string>> layers;

  bool names(const WeightSpec& matrix) const {
    return !name.empty() && (name == matrix.part || name == matrix.fused);
  }
  bool covers(const WeightSpec& matrix) const {
    return names(matrix) && (!layers || (matrix.layer && layers->contains(*matrix.layer)));
  }
};

/// What `--quant_type` and `--quant_cfg`, or their twins for the vision tower, ask for together.
struct Recipe {
  Choice fallback;  ///< For the matrices that no entry covers.
  std::vector<Entry> entries;

  /// The last that covers the matrix, or null.
  const Entry* entry_for(const WeightSpec& matrix) const;

  /// The fallback and every entry's, but for those that were refused.
  std::vector<const Choice*> choices() const;
};

/// Reads LightLLM's YAML. What is faulty is reported and left out, so that the rest can still be
/// judged against a model. `prefix` is "--quant" or "--vit_quant".
Recipe read_recipe(const ModelOptions::Quantization& flags, std::string_view prefix,
                   std::optional<Platform> platform, Findings& findings);

/// Such as "0-3,7", from numbers in rising order.
std::string describe_layers(const std::vector<std::size_t>& layers);

}  // namespace assay
