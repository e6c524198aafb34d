#include "cli/commands.h"

namespace assay::cli {

std::unique_ptr<Command> validate_evidence_command() { return {}; }

}  // namespace assay::cli
