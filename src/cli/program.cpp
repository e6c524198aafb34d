#include "cli/program.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "base/spelling.h"
#include "base/version.h"

namespace assay::cli {
namespace {

constexpr int kNegative = 1;
constexpr int kRefused = 2;
constexpr int kFailed = 3;

using Arguments = std::vector<std::string>;

int report(std::string_view message, int status) {
  std::fflush(stdout);  // So that an error follows the results, where both go to one file.
  fmt::print(stderr, "{}{}\n", status == kNegative ? "" : "error: ", message);
  return status;
}

std::string group_help(const CommandTree& group, const std::string& path) {
  std::string help = fmt::format("{}\n\n{} COMMAND [OPTIONS]\n\nCOMMANDS:\n", group.summary, path);
  for (const CommandTree& child : group.children) {
    help += fmt::format("  {:<19}{}\n", child.name, child.summary);
  }
  return help + fmt::format("\n`{} COMMAND --help` lists a command's flags.", path);
}

/// Removes the word that names one of the group's commands, before which only flags may stand. A
/// word that follows a flag may be its value, so it counts only if there is no other.
const CommandTree* take_command(const CommandTree& group, Arguments& arguments) {
  for (const bool may_follow_flag : {false, true}) {
    for (auto word = arguments.begin(); word != arguments.end(); ++word) {
      const bool follows_flag =
          word != arguments.begin() && word[-1].starts_with('-') && !word[-1].contains('=');
      if (follows_flag && !may_follow_flag) continue;
      const auto child = std::ranges::find(group.children, *word, &CommandTree::name);
      if (child == group.children.end()) {
        if (word == arguments.begin() && !word->starts_with('-')) return nullptr;
        continue;
      }
      arguments.erase(word);
      return &*child;
    }
  }
  return nullptr;
}

void run(const CommandTree& tree, const std::string& path, Arguments arguments) {
  if (tree.command) {
    Flags flags(path, tree.summary);
    tree.command->declare(flags);
    if (flags.parse(std::move(arguments))) tree.command->run();
    return;
  }
  if (!arguments.empty() && arguments.front() == "--version") return fmt::print("{}\n", version());
  if (const CommandTree* child = take_command(tree, arguments)) {
    return run(*child, path + " " + child->name, std::move(arguments));
  }
  const auto given = [&](const char* word) { return std::ranges::count(arguments, word) > 0; };
  if (!arguments.empty() && !arguments.front().starts_with('-')) {
    std::vector<std::string_view> names;
    names.reserve(tree.children.size());
    for (const CommandTree& child : tree.children) names.emplace_back(child.name);
    refuse("unknown command {}{}\n{}", in_quotes(arguments.front()),
           did_you_mean(nearest_names(arguments.front(), names)), group_help(tree, path));
  }
  if (!given("--help") && !given("-h")) refuse("name a command\n{}", group_help(tree, path));
  fmt::print("{}\n", group_help(tree, path));
}

}  // namespace

int run_program(const CommandTree& program, int argc, const char* const* argv) try {
  spdlog::set_default_logger(spdlog::stderr_color_mt(program.name));
  spdlog::set_pattern("%T %^%l%$: %v");
  run(program, program.name, {argv + 1, argv + argc});
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail("cannot write to standard output");
  return 0;
} catch (const NegativeVerdict& verdict) {
  return report(verdict.what(), kNegative);
} catch (const InputErrors& errors) {
  for (const std::string& message : errors.messages()) report(message, kRefused);
  return kRefused;
} catch (const InputError& error) {
  return report(error.what(), kRefused);
} catch (const std::exception& error) {
  return report(error.what(), kFailed);
}

}  // namespace assay::cli
