#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace assay {

/// Equal but for the case of ASCII letters.
bool same_letters(std::string_view first, std::string_view second);

/// The `names` that `typed` is most likely a misspelling of; none if none is close.
std::vector<std::string_view> nearest_names(std::string_view typed,
                                            std::span<const std::string_view> names);

}  // namespace assay
