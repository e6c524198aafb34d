#include "cli/commands.h"

namespace assay::cli {

std::vector<CommandTree> prepare_dataset_commands() { return {}; }

}  // namespace assay::cli
