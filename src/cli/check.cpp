#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>
#include <tuple>

#include "base/spelling.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/table.h"

namespace assay::cli {
namespace {

std::string cache_format(const Plan& plan) {
  return plan.cache_format() ? describe(*plan.cache_format()) : "unquantized";
}

void print_json(const Draft& draft, const Findings& findings) {
  Json report{{"matrices", Json::array()}, {"bits_per_weight", nullptr},
              {"weight_bytes", nullptr},   {"cache_tokens", nullptr},
              {"cache_bytes", nullptr},    {"cache_format", nullptr},
              {"machine_bytes", nullptr},  {"platform", name_of(*draft.settings.platform)},
              {"notes", findings.notes},   {"unchecked", findings.unchecked}};
  if (const std::optional<Plan>& plan = draft.plan) {
    for (const PlannedMatrix& matrix : plan->matrices()) {
      report["matrices"].push_back({{"name", matrix.weight.name},
                                    {"shape", matrix.weight.shape},
                                    {"method", matrix.method},
                                    {"reason", matrix.reason},
                                    {"format", describe(matrix.format)},
                                    {"bytes", matrix.bytes()}});
    }
    report["bits_per_weight"] = plan->bits_per_weight();
    report["weight_bytes"] = plan->weight_bytes();
    report["cache_tokens"] = plan->cache_tokens();
    report["cache_bytes"] = plan->cache_bytes();
    report["cache_format"] = cache_format(*plan);
    if (plan->machine_bytes()) report["machine_bytes"] = *plan->machine_bytes();
  }
  fmt::print("{}\n", json_text(report, 2));
}

/// Matrices that differ only in their layer.
struct Group {
  const PlannedMatrix* first;
  std::vector<std::size_t> layers;
};

/// The groups of one part follow each other.
std::vector<Group> group_matrices(const Plan& plan) {
  const auto key = [](const PlannedMatrix& it) {
    return std::tie(it.weight.part, it.weight.shape, it.method, it.reason, it.format);
  };
  std::vector<Group> groups;
  for (const PlannedMatrix& matrix : plan.matrices()) {
    const auto same_part = [&](const Group& it) {
      return it.first->weight.part == matrix.weight.part;
    };
    auto group = std::ranges::find_if(groups, same_part);
    while (group != groups.end() && same_part(*group) && key(*group->first) != key(matrix)) ++group;
    if (group == groups.end() || !same_part(*group)) group = groups.insert(group, {&matrix});
    if (matrix.weight.layer) group->layers.push_back(*matrix.weight.layer);
  }
  return groups;
}

void print_plan(const Plan& plan) {
  std::vector<Row> rows{
      {"matrix", "layers", "shape", "method", "weights x activations", "bits", "source"}};
  for (const auto& [matrix, layers] : group_matrices(plan)) {
    const double bits =
        8.0 * static_cast<double>(matrix->bytes()) / static_cast<double>(matrix->weights());
    rows.push_back({matrix->weight.part, describe_layers(layers),
                    fmt::to_string(fmt::join(matrix->weight.shape, " x ")), matrix->method,
                    describe(matrix->format), fmt::format("{:5.2f}", bits), matrix->reason});
  }
  print_table(rows);
  fmt::print("\nweights: {}, {:.2f} bits each\n", describe_bytes(plan.weight_bytes()),
             plan.bits_per_weight());
  fmt::print("cache: {} for {} tokens, {}, taken as it is used\n",
             describe_bytes(plan.cache_bytes()), plan.cache_tokens(), cache_format(plan));
  if (plan.machine_bytes()) {
    fmt::print("memory: up to {} of {}\n",
               describe_bytes(plan.resident_bytes() + plan.cache_bytes()), describe_memory(plan));
  }
}

/// What stands in for the Plan when there is no model.
void print_recipes(const Settings& settings) {
  std::vector<Row> rows{{"model", "matrix", "layers", "method", "source"}};
  const auto add = [&](const std::string& model, const Recipe& recipe) {
    const Choice& fallback = recipe.fallback;
    rows.push_back({model, "any", "all", std::string(fallback.method->name), fallback.source});
    for (const Entry& entry : recipe.entries) {
      std::string layers = "all";
      if (entry.layers) {
        const auto numbers = std::views::keys(*entry.layers);
        layers = describe_layers({numbers.begin(), numbers.end()});
      }
      rows.push_back({model, printable(entry.name), layers, std::string(entry.choice.method->name),
                      entry.choice.source});
    }
  };
  add("language", settings.language);
  add("vision", settings.vision);
  print_table(rows);
  fmt::print("\n");
}

void print_text(const Draft& draft, const Findings& findings) {
  draft.plan ? print_plan(*draft.plan) : print_recipes(draft.settings);
  for (const std::string& note : findings.notes) fmt::print("note: {}\n", note);
  for (const std::string& what : findings.unchecked) fmt::print("not checked: {}\n", what);
}

class Check final : public Command {
 public:
  void declare(Flags& flags) override {
    model_.declare(flags);
    flags.toggle("json", json_, "Print JSON");
  }

  void run() override {
    Findings findings;
    const Inspection found(model_.options(), Purpose::kCheck, ChatUse::kIfPresent, findings);
    const Draft& draft = found.draft;
    // The sizes of a model that is too large show what would make it fit.
    if (findings.faults.empty() || (draft.plan && !draft.plan->fits())) {
      json_ ? print_json(draft, findings) : print_text(draft, findings);
    }
    findings.faults.refuse_if_any();
  }

 private:
  ModelFlags model_{Purpose::kCheck};
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> check_command() { return std::make_unique<Check>(); }

}  // namespace assay::cli
