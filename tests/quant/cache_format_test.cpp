#include "quant/cache_format.h"

#include <gmock/gmock.h>

#include "base/error.h"

namespace assay::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(CacheFormat, TakesAnyGroupThatHoldsSomething) {
  for (const std::size_t group : {1, 3, 8, 128}) {
    EXPECT_NO_THROW(require_cache_format({Element::kInt4, group}, 20)) << group;
  }
  EXPECT_THAT([] { require_cache_format({Element::kInt8, 0}, 20); },
              ThrowsMessage<InputError>(HasSubstr("from 1 to the head's 20")));
}

TEST(CacheFormat, TakesFloatsAsStaticFp8Alone) {
  EXPECT_NO_THROW(require_cache_format({Element::kFloat8, CacheFormat::kStatic}, 64));
  EXPECT_THAT([] { require_cache_format({Element::kFloat8, 8}, 64); },
              ThrowsMessage<InputError>(HasSubstr("cannot hold fp8/8")));
  EXPECT_THAT([] { require_cache_format({Element::kFloat4, CacheFormat::kStatic}, 64); },
              ThrowsMessage<InputError>(HasSubstr("cannot hold fp4, static")));
}

}  // namespace
}  // namespace assay::testing
