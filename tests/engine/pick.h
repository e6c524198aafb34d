#pragma once

#include <rapidcheck.h>

namespace assay::testing {

/// Within a property: an integer from `low` to `high`, over the whole range from the first case on.
inline int pick(int low, int high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

}  // namespace assay::testing
