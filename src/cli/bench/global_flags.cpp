#include "cli/bench/global_flags.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/spelling.h"

namespace assay::cli {
namespace {

using Level = std::pair<std::string_view, spdlog::level::level_enum>;

constexpr Level kLevels[] = {{"internal_error", spdlog::level::critical},
                             {"error", spdlog::level::err},
                             {"warning", spdlog::level::warn},
                             {"info", spdlog::level::info},
                             {"verbose", spdlog::level::debug},
                             {"debug", spdlog::level::debug},
                             {"trace", spdlog::level::trace}};

std::string level_names() { return fmt::to_string(fmt::join(std::views::keys(kLevels), ", ")); }

void set_log_level(const std::string& name) {
  const Level* level = std::ranges::find(kLevels, name, &Level::first);
  if (level == std::end(kLevels)) {
    refuse("{} is not offered; choose from {}", in_quotes(name), level_names());
  }
  spdlog::set_level(level->second);
}

void note_workspace(const std::string& folder) {
  spdlog::info("--workspace: there are no intermediate files, so {} is left as it is", folder);
}

}  // namespace

void GlobalFlags::declare(Flags& flags) {
  flags.optional("model_dir", model_dir_, "A model's folder, or its name on the Hugging Face hub");
  flags.optional("model_path", model_path_, "The same");
  flags.optional("model,m", model_, "The same; beside either of those, only the report's label");
  flags.parsed("workspace,w", note_workspace, "For intermediate files, of which there are none");
  flags.parsed("log_level", set_log_level, fmt::format("{} (default: info)", level_names()));
  declare_fixed(flags, "revision", "main", "download another yourself, and give its folder");
  flags.toggle("no-telemetry", no_telemetry_, "Always so");
  flags.refused("telemetry", "assay has none; leave the flag out");
}

const std::string& GlobalFlags::model_source() const {
  if (model_dir_ && model_path_) refuse("--model_dir and --model_path mean the same; keep one");
  if (model_dir_) return *model_dir_;
  if (model_path_) return *model_path_;
  if (model_) return *model_;
  refuse("--model_dir, --model or --model_path is required; see --help");
}

void declare_fixed(Flags& flags, const std::string& name, const std::string& value,
                   const std::string& reason) {
  const auto check = [value, reason](const std::string& text) {
    if (text != value) refuse("only {} is offered, not {}: {}", value, in_quotes(text), reason);
  };
  flags.parsed(name, check, "No other value is offered", value);
}

}  // namespace assay::cli
