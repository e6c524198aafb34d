#include "cli/commands.h"

namespace assay::cli {

std::unique_ptr<Command> bench_serve_command() { return {}; }

}  // namespace assay::cli
