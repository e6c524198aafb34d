#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/faults.h"

namespace CLI {
class App;
}

namespace assay::cli {

/// Declares a command's flags. Each is named with underscores and also taken with dashes.
/// Targets must live until the command has run.
class Flags {
 public:
  explicit Flags(CLI::App& app) : app_(app) {}

  void toggle(const std::string& name, bool& target, const std::string& help);

  /// T is std::string or std::optional<std::string>.
  template <class T>
  void required(const std::string& name, T& target, const std::string& help);

  /// T is std::string, float or std::int64_t.
  template <class T>
  void optional(const std::string& name, std::optional<T>& target, const std::string& help);

  void repeated(const std::string& name, std::vector<std::string>& target, const std::string& help);

  /// T is int or std::optional<int>.
  template <class T>
  void bounded(const std::string& name, T& target, int low, int high, const std::string& help);

  /// `parse` runs while arguments are parsed, and may refuse the value.
  void parsed(const std::string& name, std::function<void(const std::string&)> parse,
              const std::string& help, const std::string& placeholder = "TEXT");

  /// Ends the help with a text that depends on the flag `name`, wherever that was given.
  void footer(const std::string& name,
              std::function<std::string(const std::optional<std::string>&)> text);

  /// If a flag is refused, `judge` runs in place of the command, and adds what else is wrong.
  void on_refusal(std::function<void(Faults&)> judge) { judge_ = std::move(judge); }

  /// After parsing, refuses with every fault if any flag is unknown, missing or wrong.
  void finish();

 private:
  CLI::App& app_;
  std::vector<std::string> required_;
  Faults faults_;
  std::function<void(Faults&)> judge_;
};

/// A command's flags and what it does with them. Results go to standard output.
class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Flags& flags) = 0;
  virtual void run() = 0;
};

struct CommandEntry {
  std::string name;
  std::string summary;
  std::unique_ptr<Command> command;
};

/// Runs the command that the arguments name. Returns the exit status: 0 for success, 2 for refused
/// input and 3 for a failure while running.
int run_program(const std::string& name, const std::string& summary,
                std::span<const CommandEntry> commands, int argc, const char* const* argv);

}  // namespace assay::cli
