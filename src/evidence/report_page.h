#pragma once

#include <span>
#include <string>

#include "evidence/record.h"

namespace assay {

/// One HTML page that loads nothing and runs no script. The baseline comes first in `all`.
std::string report_page(std::span<const Evidence> all);

}  // namespace assay
