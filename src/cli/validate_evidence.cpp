#include <fmt/format.h>

#include "base/machine.h"
#include "base/spelling.h"
#include "cli/commands.h"
#include "evidence/ascend.h"
#include "evidence/replay.h"

namespace assay::cli {
namespace {

class ValidateEvidence final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.required("file", file_, "A record under assay's contract, or Ascend's 1.1.0");
    flags.optional("model_dir", model_dir_, "Also check that the record is of this model");
    flags.toggle("replay", replay_, "Also rerun the quality part, and expect the same bits");
    flags.optional("baseline_dir", baseline_dir_,
                   "For --replay of a quantized checkpoint: the unquantized model");
    flags.bounded("threads", threads_, 1, 1024, "For --replay (default: one per usable core)");
  }

  void run() override {
    if (replay_ && !model_dir_) refuse("--replay needs the model; give it with --model_dir");
    if (!replay_ && (baseline_dir_ || threads_)) {
      refuse("--baseline_dir and --threads are for --replay; add that, or leave them out");
    }
    const Json record = read_record(file_);
    const Flaws flaws = is_assay_record(record) ? audit(record) : check_ascend(record);

    const auto field = [&](const char* key) { return record.contains(key) ? record[key] : Json(); };
    Json report{
        {"valid", flaws.empty()}, {"run_id", field("run_id")}, {"profile", field("profile")}};
    if (flaws.empty() && is_assay_record(record)) {
      // A profile is only a name, and a verdict means little without its limits.
      report["methods"] = record["plan"]["methods"];
      for (const char* key : {"verdict", "budgets"}) report[key] = record[key];
    }
    if (flaws.empty()) report["checked"] = checked_;
    Faults faults;
    for (const auto& [pointer, message] : flaws) {
      report["faults"].push_back({{"pointer", pointer}, {"message", message}});
      faults.add("{}: {}{}{}", file_, printable(pointer), pointer.empty() ? "" : ": ", message);
    }
    fmt::print("{}\n", json_text(report, 2));
    faults.refuse_if_any();
  }

 private:
  std::filesystem::path folder() const { return std::filesystem::absolute(file_).parent_path(); }

  Flaws audit(const Json& record) {
    const Audit audit(record, folder());
    Flaws flaws = audit.flaws();
    checked_ = {"schema", "logs", "figures"};
    if (model_dir_ && audit.sound("/artifact")) {
      std::ranges::move(check_weights(record["artifact"]["files"], *model_dir_),
                        std::back_inserter(flaws));
      if (flaws.empty()) flaws = check_plan(audit.evidence(), *model_dir_);
      checked_.insert(checked_.end(), {"weights", "plan"});
    }
    if (replay_ && flaws.empty()) {
      flaws = replay(audit, *model_dir_, baseline_dir_, threads_.value_or(available_cores()));
      checked_.emplace_back("replay");
    }
    return flaws;
  }

  Flaws check_ascend(const Json& record) {
    if (model_dir_) {
      refuse("--model_dir and --replay are for assay's own records, and {} is not one", file_);
    }
    checked_ = {"schema", "rules"};
    return check_ascend_record(record, folder());
  }

  std::string file_;
  std::optional<std::string> model_dir_;
  std::optional<std::string> baseline_dir_;
  std::optional<int> threads_;
  bool replay_ = false;
  std::vector<std::string> checked_;
};

}  // namespace

std::unique_ptr<Command> validate_evidence_command() {
  return std::make_unique<ValidateEvidence>();
}

}  // namespace assay::cli
