#include "cli/commands.h"

namespace assay::cli {

std::unique_ptr<Command> eval_kl_command() { return {}; }
std::unique_ptr<Command> eval_ppl_command() { return {}; }

}  // namespace assay::cli
