#pragma once

#include <string_view>
#include <vector>

namespace assay::cpu {

/// The instruction sets that there are kernels for, fastest first.
std::vector<std::string_view> isa_names();

/// Those of them that this processor runs.
std::vector<std::string_view> available_isas();

/// Selects one for the whole process, while no backend exists: weights are packed for it. One that
/// is unknown or that this processor lacks is refused. Without a call, the fastest is used.
void select_isa(std::string_view name);

std::string_view selected_isa();

}  // namespace assay::cpu
