#pragma once

#include <vector>

#include "base/field.h"
#include "base/token.h"

namespace assay::tokenizing {

/// The tokens that go around a single text.
struct Frame {
  std::vector<Token> before;
  std::vector<Token> after;
};

Frame read_post_processor(const Field& stage, int vocabulary_size);

}  // namespace assay::tokenizing
