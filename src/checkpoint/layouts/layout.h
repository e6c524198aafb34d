#pragma once

#include <string_view>
#include <vector>

#include "checkpoint/layouts/packing.h"
#include "quant/format.h"

namespace assay {

/// The tensors in which a writer stores one quantized module. Names follow the module's own, and
/// an empty one stands for none.
struct Layout {
  /// For scales in `format`: the type that the model is stored in, which the configuration only
  /// hints at.
  static constexpr Element kModelType = Element::kBFloat16;

  struct Packed {
    std::string_view name;
    Packing packing;
  };
  using Spellings = std::vector<std::string_view>;

  Format format;  ///< The stored scales' own type takes the place of the one given here.

  Packed codes;
  std::string_view shape;  ///< The rows and columns before packing.
  Spellings scales;
  bool scales_transposed = false;
  std::vector<Packed> zero_points;  ///< Alternatives, told apart by type.
  std::string_view group_index;     ///< The group of each column.
  bool needs_group_index = false;

  std::string_view outer_scale;
  Spellings input_scale;
  std::string_view input_zero_point;
  bool outer_scales_divide = false;  ///< Both the weights' and the input's.
};

}  // namespace assay
