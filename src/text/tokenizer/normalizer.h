#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/field.h"

namespace assay::tokenizing {

using Rewrite = std::function<std::string(std::string_view)>;

/// A `Replace` step, which normalizers and decoders share.
Rewrite read_replace(const Field& step);

/// Rewrites text before it is cut into words.
class Normalizer {
 public:
  explicit Normalizer(const Field& stage);

  std::string apply(std::string_view text) const;

 private:
  std::vector<Rewrite> steps_;
};

}  // namespace assay::tokenizing
