#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/field.h"
#include "checkpoint/layouts/layout.h"

namespace assay {

/// Where some writers put their settings, beside config.json or instead of a section in it.
inline constexpr const char* kModelOptFile = "hf_quant_config.json";
inline constexpr const char* kGptqFile = "quantize_config.json";
inline constexpr const char* kAwqFile = "quant_config.json";

/// What a configuration's patterns are matched against.
struct Module {
  enum class Kind { kLayer, kHead, kEmbedding };

  std::string name;
  Kind kind;
};

using ModuleTest = std::function<bool(const Module&)>;

/// Whether something is in a checkpoint, as far as its configuration tells.
enum class Presence { kNo, kPossible, kDeclared };

struct Rule {
  ModuleTest matches;
  std::shared_ptr<const Layout> layout;  ///< Null: not quantized.
  /// The modules are expected not to be quantized, but have this layout if they are.
  bool tentative = false;
};

/// What a model's configuration says about its quantized tensors.
struct Quantization {
  std::string method;       ///< Empty if there are none.
  std::vector<Rule> rules;  ///< The first that matches a module holds.
  Presence fp8_cache = Presence::kNo;
  std::vector<std::string> notes;

  /// For a module that goes by any of these names. Null if no rule matches.
  const Rule* rule_for(std::span<const Module> names) const;
};

/// Refuses, listing every fault, a configuration that is malformed or cannot run exactly.
Quantization read_quantization(const std::filesystem::path& folder, const Field& config);

}  // namespace assay
