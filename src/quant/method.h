#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "quant/format.h"
#include "quant/quantize.h"

namespace assay {

enum class Platform { kCpu, kCuda, kMusa };

std::string_view name_of(Platform platform);

/// Ignores letter case. An unknown name is refused with the valid ones.
Platform parse_platform(std::string_view name);

/// A row of the one table that help, parsing, validation and loading all read.
struct Method {
  std::string_view name;
  std::vector<std::string_view> aliases;
  std::string_view summary;
  std::optional<Format> layers;      ///< Empty: as the checkpoint stores them.
  std::optional<Format> vocabulary;  ///< The embedding table and the LM head.
  std::vector<Platform> platforms;
  Rounding rounding = Rounding::kEven;
  /// If set, the method quantizes nothing: it names checkpoints with this `quant_method`.
  std::string_view checkpoint;

  bool runs_on(Platform platform) const;
};

std::span<const Method> methods();

/// A method's format for a model of this data type, which unquantized activations follow.
Format with_data_type(Format format, Element data_type);

/// "none, w8a8, ...", for help and errors. Without a platform, the methods of them all.
std::string method_names(std::optional<Platform> platform = {});

/// Ignores letter case. A retired name is refused with the present one, and an unknown name with
/// what it may have meant and the `platform`'s names. A known one is returned on any platform.
const Method& parse_method(std::string_view name, std::optional<Platform> platform = {});

}  // namespace assay
