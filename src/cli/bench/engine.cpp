#include "cli/commands.h"

namespace assay::cli {

std::unique_ptr<Command> bench_throughput_command() { return {}; }
std::unique_ptr<Command> bench_latency_command() { return {}; }

}  // namespace assay::cli
