#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "cli/flags.h"

namespace assay::cli {

/// Ends a command that did its work, and whose answer is no.
class NegativeVerdict : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A command, or else a group of them.
struct CommandTree {
  std::string name;
  std::string summary;
  std::shared_ptr<Command> command;
  std::vector<CommandTree> children;
};

/// Runs the command that the arguments name; its flags may stand before its name too. Returns the
/// exit status: 0 for success, 1 for a negative verdict, 2 for refused input and 3 for a failure
/// while running.
int run_program(const CommandTree& program, int argc, const char* const* argv);

}  // namespace assay::cli
