#include "cli/flags.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdio>
#include <deque>

namespace assay::cli {
namespace {

constexpr int kRefused = 2;
constexpr int kFailed = 3;

std::string spellings(const std::string& name) {
  std::string dashed = name;
  std::ranges::replace(dashed, '_', '-');
  return dashed == name ? "--" + name : fmt::format("--{},--{}", name, dashed);
}

// The library would read "010" as octal, and "" as no value.
template <class Number>
Number parse_number(const std::string& text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    refuse("'{}' is not {}", text, std::is_integral_v<Number> ? "a whole number" : "a number");
  }
  return value;
}

int report(std::string_view message, int status) {
  std::fflush(stdout);  // So that an error follows the results, where both go to one file.
  fmt::print(stderr, "error: {}\n", message);
  return status;
}

}  // namespace

void Flags::toggle(const std::string& name, bool& target, const std::string& help) {
  app_.add_flag(spellings(name), target, help);
}

// The library's own check would stop at the first that is missing.
template <class T>
void Flags::required(const std::string& name, T& target, const std::string& help) {
  parsed(name, [&target](const std::string& text) { target = text; }, help, "TEXT REQUIRED");
  required_.push_back("--" + name);
}
template void Flags::required(const std::string&, std::string&, const std::string&);
template void Flags::required(const std::string&, std::optional<std::string>&, const std::string&);

template <class T>
void Flags::optional(const std::string& name, std::optional<T>& target, const std::string& help) {
  if constexpr (std::is_same_v<T, std::string>) {
    parsed(name, [&target](const std::string& text) { target = text; }, help);
  } else {
    parsed(
        name, [&target](const std::string& text) { target = parse_number<T>(text); }, help,
        "NUMBER");
  }
}
template void Flags::optional(const std::string&, std::optional<std::string>&, const std::string&);
template void Flags::optional(const std::string&, std::optional<float>&, const std::string&);
template void Flags::optional(const std::string&, std::optional<std::int64_t>&, const std::string&);

// The library's own lists would read "[INST]" as a list that holds "INST".
void Flags::repeated(const std::string& name, std::vector<std::string>& target,
                     const std::string& help) {
  const auto append = [&target](const std::string& text) { target.push_back(text); };
  app_.add_option_function<std::string>(spellings(name), append, help)->trigger_on_parse();
}

template <class T>
void Flags::bounded(const std::string& name, T& target, int low, int high,
                    const std::string& help) {
  const auto parse = [&target, low, high](const std::string& text) {
    const auto value = parse_number<std::int64_t>(text);
    if (value < low || value > high) refuse("{} is outside the range {} to {}", value, low, high);
    target = static_cast<int>(value);
  };
  parsed(name, parse, help, "NUMBER");
}
template void Flags::bounded(const std::string&, int&, int, int, const std::string&);
template void Flags::bounded(const std::string&, std::optional<int>&, int, int, const std::string&);

void Flags::parsed(const std::string& name, std::function<void(const std::string&)> parse,
                   const std::string& help, const std::string& placeholder) {
  const auto collect = [this, name, parse = std::move(parse)](const std::string& text) {
    const std::string flag = "--" + name;
    if (const std::vector<std::string>& all = app_.get_option(flag)->results(); all.size() > 1) {
      faults_.add("{}: given {} times, as '{}'; keep one", flag, all.size(),
                  fmt::join(all, "' and '"));
    }
    faults_.attempt(flag, [&] { parse(text); });
  };
  app_.add_option_function<std::string>(spellings(name), collect, help)
      ->type_name(placeholder)
      ->take_last();
}

// Help is printed before any flag's target is set.
void Flags::footer(const std::string& name,
                   std::function<std::string(const std::optional<std::string>&)> text) {
  app_.footer([option = app_.get_option("--" + name), text = std::move(text)] {
    return text(option->empty() ? std::nullopt : std::optional(option->results().back()));
  });
}

void Flags::finish() {
  if (const std::vector<std::string> unknown = app_.remaining(); !unknown.empty()) {
    faults_.add("unknown arguments: {}; see --help", fmt::join(unknown, " "));
  }
  for (const std::string& name : required_) {
    if (app_.count(name) == 0) faults_.add("{} is required; see --help", name);
  }
  if (!faults_.empty() && judge_) judge_(faults_);
  faults_.refuse_if_any();
}

int run_program(const std::string& name, const std::string& summary,
                std::span<const CommandEntry> commands, int argc, const char* const* argv) try {
  spdlog::set_default_logger(spdlog::stderr_color_mt(name));
  spdlog::set_pattern("%T %^%l%$: %v");

  CLI::App app(summary, name);
  app.set_version_flag("--version", ASSAY_VERSION);
  app.require_subcommand(0, 1);
  std::deque<Flags> flags;
  for (const CommandEntry& entry : commands) {
    entry.command->declare(
        flags.emplace_back(*app.add_subcommand(entry.name, entry.summary)->allow_extras()));
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    refuse("{}; see --help", error.what());
  }

  const auto chosen = std::ranges::find_if(
      commands, [&](const CommandEntry& entry) { return app.got_subcommand(entry.name); });
  if (chosen == commands.end()) refuse("name a command\n{}", app.help());
  flags[chosen - commands.begin()].finish();
  chosen->command->run();
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail("cannot write to standard output");
  return 0;
} catch (const InputErrors& errors) {
  for (const std::string& message : errors.messages()) report(message, kRefused);
  return kRefused;
} catch (const InputError& error) {
  return report(error.what(), kRefused);
} catch (const std::exception& error) {
  return report(error.what(), kFailed);
}

}  // namespace assay::cli
