#pragma once

#include <string_view>

namespace assay {

/// Such as "0.1.0".
std::string_view version();

}  // namespace assay
