#include "quant/cache_format.h"

#include <algorithm>

#include "base/error.h"

namespace assay {

void require_cache_format(CacheFormat format, std::size_t head_width) {
  if (is_integer(format.element)) {
    if (format.grouped()) return;
    refuse(
        "a group must hold at least one dimension; use a size from 1 to the head's {}, such as {}",
        head_width, std::min<std::size_t>(8, head_width));
  }
  if (format.element != Element::kFloat8 || format.grouped()) {
    refuse("a cache cannot hold {}; it takes int8 or int4 in groups, or fp8 with static scales",
           describe(format));
  }
}

std::string describe(CacheFormat format) {
  return format.grouped() ? fmt::format("{}/{}", name_of(format.element), format.group)
                          : fmt::format("{}, static", name_of(format.element));
}

}  // namespace assay
