#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "checkpoint/checkpoint.h"

namespace assay {

[[noreturn]] void refuse_damaged(const StoredTensor& tensor, std::string_view problem);

/// For the placeholders that some writers leave.
void require_zeros(const StoredTensor& tensor);

/// For BF16, F16 or F32. Refuses any that is not positive, or too near 0 to divide by.
std::vector<float> positive_values(const StoredTensor& tensor);

/// For I8, I32 or I64.
std::vector<std::int64_t> integer_values(const StoredTensor& tensor);

}  // namespace assay
