#pragma once

#include "backend/cpu/attention_pass.h"

namespace assay::cpu {

/// A word of the cache holds up to eight consecutive positions, which runs that are stored at the
/// same time must not share.
void store_keys_and_values(const AttentionPass& pass, const TokenRun& run);

}  // namespace assay::cpu
