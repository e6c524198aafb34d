#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/model_flags.h"
#include "text/chat_template.h"

namespace assay::cli {
namespace {

double mebibytes(std::size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

double bits_per_weight(const PlannedMatrix& matrix) {
  return 8.0 * static_cast<double>(matrix.bytes()) / static_cast<double>(matrix.weights());
}

void print_json(const Plan& plan) {
  Json matrices = Json::array();
  for (const PlannedMatrix& matrix : plan.matrices()) {
    matrices.push_back({{"name", matrix.weight.name},
                        {"shape", matrix.weight.shape},
                        {"method", matrix.method->name},
                        {"reason", matrix.reason},
                        {"format", describe(matrix.format)},
                        {"bytes", matrix.bytes()}});
  }
  const Json report{{"matrices", matrices},
                    {"bits_per_weight", plan.bits_per_weight()},
                    {"weight_bytes", plan.weight_bytes()},
                    {"cache_tokens", plan.cache_tokens()},
                    {"cache_bytes", plan.cache_bytes()}};
  fmt::print("{}\n", report.dump(2));
}

/// Matrices that differ only in their layer share a line.
void print_table(const Plan& plan) {
  constexpr std::string_view kRow = "{:<12} {:>5} {:>14}  {:<6} {:<22} {:>5}  {}\n";
  fmt::print(kRow, "matrix", "count", "shape", "method", "weights x activations", "bits",
             "because");
  const std::vector<PlannedMatrix>& all = plan.matrices();
  for (auto matrix = all.begin(); matrix != all.end(); ++matrix) {
    const auto alike = [&](const PlannedMatrix& other) {
      return other.weight.part == matrix->weight.part && other.format == matrix->format &&
             other.method == matrix->method;
    };
    if (std::any_of(all.begin(), matrix, alike)) continue;
    fmt::print(kRow, matrix->weight.part, std::ranges::count_if(all, alike),
               fmt::to_string(fmt::join(matrix->weight.shape, " x ")), matrix->method->name,
               describe(matrix->format), fmt::format("{:.2f}", bits_per_weight(*matrix)),
               matrix->reason);
  }
  fmt::print("\nweights: {:.1f} MiB, {:.2f} bits each\n", mebibytes(plan.weight_bytes()),
             plan.bits_per_weight());
  fmt::print("cache: up to {} tokens in {:.0f} MiB, taken as it is used\n", plan.cache_tokens(),
             mebibytes(plan.cache_bytes()));
}

class Check final : public Command {
 public:
  void declare(Flags& flags) override {
    model_.declare(flags);
    flags.toggle("json", json_, "Print JSON");
  }

  void run() override {
    const Preflight preflight(model_.options());
    ChatTemplate::load(preflight.plan.folder());  // For its refusals.
    json_ ? print_json(preflight.plan) : print_table(preflight.plan);
  }

 private:
  ModelFlags model_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> check_command() { return std::make_unique<Check>(); }

}  // namespace assay::cli
