#include <spdlog/spdlog.h>

#include <utility>

#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/table.h"
#include "cli/workload_flags.h"
#include "evidence/budgets.h"
#include "evidence/provenance.h"
#include "evidence/summary.h"

namespace assay::cli {
namespace {

void print(const Summary& summary) {
  print_table(summary.table);
  fmt::print("\n");
  for (const auto& [profile, sentence] : summary.remarks) fmt::print("{}: {}\n", profile, sentence);
  if (!summary.remarks.empty()) fmt::print("\n");
  for (const auto& [label, value] : summary.conditions) fmt::print("{}: {}\n", label, value);
}

class Compare final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.required("output", output_, "The folder for the records, logs and reports");
    flags.each(
        "quant_type",
        [&](const std::string& it) { candidates_.push_back({.quant = {.type = it}}); },
        "A candidate: the model under this method. Each of these three may be repeated");
    flags.each(
        "quant_cfg", [&](const std::string& it) { candidates_.push_back({.quant = {.cfg = it}}); },
        "A candidate: the model under this YAML file");
    flags.each(
        "quant_dir", [&](const std::string& it) { candidates_.push_back({.model_dir = it}); },
        "A candidate: a quantized checkpoint of the model");
    model_.declare_shared(flags);
    for (const Budget& budget : budgets()) {
      flags.real(budget.name, limits_[budget.name], 0, budget.most,
                 fmt::format("Budget. {} (default: {})", budget.help,
                             budget.usual ? fmt::to_string(*budget.usual) : "none"));
    }
    workload_.declare(flags);
    flags.toggle("overwrite", overwrite_, "Start afresh, replacing the comparison in --output");
    flags.toggle("json", json_, "Print the records as a JSON array, the baseline's first");
  }

  void run() override {
    Comparison comparison = prepare();
    const std::vector<Evidence> all =
        compare(std::move(comparison), EvidenceFolder(output_, overwrite_));
    const Summary summary(all);
    if (json_) {
      Json records;
      for (const Evidence& evidence : all) records.push_back(evidence.record);
      fmt::print("{}\n", json_text(records, 2));
    } else {
      print(summary);
    }
    std::fflush(stdout);
    const std::string ending = fmt::format("{}; see {}", summary.headline,
                                           (std::filesystem::path(output_) / kReportPage).string());
    if (!summary.all_passed) throw NegativeVerdict(ending);
    fmt::print(stderr, "{}\n", ending);
  }

 private:
  /// Judges all that was typed, and every dataset, before any model loads.
  Comparison prepare() const {
    Faults faults;
    if (candidates_.empty())
      faults.add(
          "name a candidate with --quant_type, --quant_cfg or --quant_dir; to judge --llm_kv_type "
          "or --data_type alone, give --quant_type none");
    std::map<std::string, double> limits;
    faults.attempt([&] { limits = choose_limits(); });

    const ModelOptions plain = model_.options().baseline();
    std::optional<Comparison> comparison;
    faults.attempt([&] {
      comparison.emplace(Entrant{kBaselineProfile, plain, preflight(plain, ChatUse::kOptional)});
      workload_.fill(*comparison);
    });
    for (const ModelOptions& candidate : candidates_) {
      faults.attempt([&] {
        Entrant entrant = enter(candidate);
        if (!comparison) return;
        require_baseline(comparison->baseline.preflight, entrant.preflight);
        comparison->candidates.push_back(std::move(entrant));
      });
    }
    if (comparison) faults.attempt([&] { require_distinct_profiles(comparison->candidates); });
    faults.refuse_if_any();
    comparison->limits = std::move(limits);
    comparison->threads = model_.threads();
    return std::move(comparison).value();
  }

  std::map<std::string, double> choose_limits() const {
    std::map<std::string, double> chosen;
    for (const Budget& budget : budgets()) {
      const std::optional<double>& typed = limits_.at(budget.name);
      if (budget.needs_gsm8k() && !workload_.has_gsm8k()) {
        if (typed) refuse("--{} needs questions; give a file with --gsm8k", budget.name);
      } else if (typed || budget.usual) {
        chosen[budget.name] = typed ? *typed : *budget.usual;
      }
    }
    return chosen;
  }

  /// The other model flags describe every candidate, and not the baseline.
  Entrant enter(const ModelOptions& candidate) const {
    ModelOptions options = model_.options();
    options.quant = candidate.quant;
    if (candidate.model_dir) options.model_dir = candidate.model_dir;
    Preflight passed = preflight(options);

    namespace fs = std::filesystem;
    std::string name(passed.recipe.fallback.method->name);
    if (candidate.quant.cfg) name = fs::path(public_name(*candidate.quant.cfg)).stem();
    if (candidate.model_dir) name = fs::path(public_name(*candidate.model_dir)).filename();
    for (const std::optional<std::string>& extra : {options.data_type, options.llm_kv_type}) {
      if (extra) name += "+" + *extra;
    }
    for (const std::string& note : passed.notes) spdlog::warn("{}: {}", name, note);
    return {to_profile(name), std::move(options), std::move(passed)};
  }

  std::string output_;
  std::vector<ModelOptions> candidates_;  ///< Each holds one flag.
  ModelFlags model_;
  std::map<std::string, std::optional<double>> limits_;
  WorkloadFlags workload_;
  bool overwrite_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> compare_command() { return std::make_unique<Compare>(); }

}  // namespace assay::cli
