#pragma once

#include <memory>

#include "cli/flags.h"

namespace assay::cli {

std::unique_ptr<Command> methods_command();
std::unique_ptr<Command> check_command();
std::unique_ptr<Command> generate_command();
std::unique_ptr<Command> chat_command();
std::unique_ptr<Command> serve_command();

}  // namespace assay::cli
