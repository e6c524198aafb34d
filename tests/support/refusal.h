#pragma once

#include <gmock/gmock.h>

#include "base/error.h"

namespace assay::testing {

/// Matches a callable that throws an InputError whose message holds every one of `parts`.
template <class... Parts>
auto refused_with(const Parts&... parts) {
  return ::testing::ThrowsMessage<InputError>(::testing::AllOf(::testing::HasSubstr(parts)...));
}

}  // namespace assay::testing
