#include "cli/commands.h"

namespace assay::cli {

std::unique_ptr<Command> compare_command() { return {}; }

}  // namespace assay::cli
