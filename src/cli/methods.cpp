#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/table.h"
#include "plan/draft.h"

namespace assay::cli {
namespace {

std::vector<std::string_view> platform_names(const Method& method, bool (*wanted)(Platform)) {
  std::vector<std::string_view> names;
  for (const Platform platform : method.platforms) {
    if (wanted(platform)) names.push_back(name_of(platform));
  }
  return names;
}

bool any(Platform /*platform*/) { return true; }
bool check_only(Platform platform) { return !has_kernels(platform); }

class Methods final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.parsed(
        "hardware_platform", [this](const std::string& name) { platform_ = parse_platform(name); },
        "List only this platform's methods");
    flags.toggle("json", json_, "Print JSON");
  }

  void run() override {
    std::vector<Method> listed(methods().begin(), methods().end());
    std::erase_if(listed, [&](const Method& it) { return platform_ && !it.runs_on(*platform_); });
    json_ ? print_json(listed) : print_text(listed);
  }

 private:
  static void print_json(const std::vector<Method>& listed) {
    Json rows = Json::array();
    for (const Method& method : listed) {
      rows.push_back({{"name", method.name},
                      {"aliases", method.aliases},
                      {"platforms", platform_names(method, any)},
                      {"check_only", platform_names(method, check_only)},
                      {"summary", method.summary}});
    }
    fmt::print("{}\n", rows.dump(2));
  }

  void print_text(const std::vector<Method>& listed) const {
    const auto joined = [](const auto& names) { return fmt::to_string(fmt::join(names, ", ")); };
    std::vector<Row> rows{{"name", "runs on", "check only", "summary"}};
    for (const Method& method : listed) {
      rows.push_back({std::string(method.name), joined(platform_names(method, has_kernels)),
                      joined(platform_names(method, check_only)), std::string(method.summary)});
      if (!method.aliases.empty()) rows.push_back({"", "", "", "also " + joined(method.aliases)});
    }
    print_table(rows);
    if (platform_.value_or(Platform::kCuda) == Platform::kCuda && has_kernels(Platform::kCuda)) {
      fmt::print(
          "\nThe cuda kernels pass their tests in an emulator, but have never run on a GPU.\n");
    }
  }

  std::optional<Platform> platform_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> methods_command() { return std::make_unique<Methods>(); }

}  // namespace assay::cli
