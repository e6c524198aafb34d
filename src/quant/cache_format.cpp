#include "quant/cache_format.h"

#include <fmt/format.h>

namespace assay {

std::string describe(CacheFormat format) {
  return format.grouped() ? fmt::format("{}/{}", name_of(format.element), format.group)
                          : fmt::format("{}, static", name_of(format.element));
}

}  // namespace assay
