#include "cli/commands.h"

namespace assay::cli {

std::unique_ptr<Command> eval_gsm8k_command() { return {}; }

}  // namespace assay::cli
