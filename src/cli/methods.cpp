#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "cli/commands.h"
#include "quant/method.h"

namespace assay::cli {
namespace {

std::vector<std::string_view> platform_names(const Method& method) {
  std::vector<std::string_view> names(method.platforms.size());
  std::ranges::transform(method.platforms, names.begin(), [](Platform it) { return name_of(it); });
  return names;
}

class Methods final : public Command {
 public:
  void declare(Flags& flags) override { flags.toggle("json", json_, "Print JSON"); }

  void run() override { json_ ? print_json() : print_table(); }

 private:
  static void print_json() {
    Json rows = Json::array();
    for (const Method& method : methods()) {
      rows.push_back({{"name", method.name},
                      {"aliases", method.aliases},
                      {"platforms", platform_names(method)},
                      {"summary", method.summary}});
    }
    fmt::print("{}\n", rows.dump(2));
  }

  static void print_table() {
    constexpr std::string_view kRow = "{:<6} {:<11} {:<10} {}\n";
    fmt::print(kRow, "name", "aliases", "platforms", "summary");
    for (const Method& method : methods()) {
      fmt::print(kRow, method.name, fmt::to_string(fmt::join(method.aliases, ", ")),
                 fmt::to_string(fmt::join(platform_names(method), ", ")), method.summary);
    }
  }

  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> methods_command() { return std::make_unique<Methods>(); }

}  // namespace assay::cli
