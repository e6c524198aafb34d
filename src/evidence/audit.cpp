#include "evidence/audit.h"

#include <algorithm>
#include <utility>

#include "base/hash.h"
#include "base/mapped_file.h"
#include "base/spelling.h"
#include "evidence/budgets.h"
#include "evidence/log_path.h"
#include "evidence/schema/value.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

bool lies_within(std::string_view pointer, std::string_view outer) {
  return pointer.starts_with(outer) &&
         (pointer.size() == outer.size() || pointer[outer.size()] == '/');
}

/// The workload's settings bound its logs.
Flaws check_settings(const Json& settings, const Workload& workload) {
  Flaws flaws;
  const auto require = [&](const char* key, const auto& holds) {
    const Json::json_pointer pointer(key);
    if (!settings.contains(pointer) || settings[pointer].is_null()) return;
    if (holds(settings[pointer].get<double>())) return;
    flaws.push_back(
        {std::string("/workload") + key, "is not what the workload's logs were made with"});
  };
  const std::vector<Passage>& passages = workload.passages;
  require("/text/max_tokens", [&](double most) { return count_scored(passages) <= most; });
  require("/text/window", [&](double most) {
    return std::ranges::all_of(passages,
                               [&](const Passage& it) { return it.tokens.size() <= most; });
  });
  require("/text/skip_tokens", [&](double skipped) {
    return std::ranges::all_of(passages,
                               [&](const Passage& it) { return it.first_scored == skipped + 1; });
  });
  require("/gsm8k/max_new_tokens", [&](double most) {
    return std::ranges::all_of(workload.questions,
                               [&](const Item& it) { return it.request.max_new_tokens <= most; });
  });
  return flaws;
}

/// A baseline is the model as stored and has no budget; a candidate has every default one.
Flaws check_role(const Json& record, bool is_candidate) {
  Flaws flaws;
  for (const Budget& budget : budgets()) {
    const bool applies =
        is_candidate && (!budget.needs_gsm8k() || !record["workload"]["gsm8k"].is_null());
    const bool stated = record["budgets"].contains(budget.name);
    if (stated ? applies : !applies || !budget.usual) continue;
    flaws.push_back({fmt::format("/budgets/{}", budget.name),
                     stated ? "has no figure to bound" : "is missing"});
  }
  if (is_candidate) return flaws;
  const Json as_stored{{"plan",
                        {{"data_type", nullptr},
                         {"llm_kv_type", nullptr},
                         {"cache_format", nullptr},
                         {"methods", Json::array({"none"})}}}};
  std::ranges::move(differences(as_stored, record, "a baseline's is"), std::back_inserter(flaws));
  return flaws;
}

}  // namespace

Json read_record(const fs::path& file) {
  const MappedFile mapped(file);
  if (mapped.bytes().size() > kMaxRecordBytes) {
    refuse("{}: is larger than {} MiB, so it is no evidence record", file.string(),
           kMaxRecordBytes >> 20);
  }
  return parse_json(mapped.text(), file.string());
}

Audit::Audit(Json record, fs::path folder, bool must_be_baseline) {
  evidence_.record = std::move(record);
  evidence_.folder = std::move(folder);
  const Json& stated = evidence_.record;
  if (is_assay_record(stated) && stated["schema_version"] != kContractVersion) {
    misshapen_ = {{"", ""}};
    flaws_ = {{"/schema_version",
               fmt::format("is {}, and this build reads {}; use a later assay",
                           schema::describe(stated["schema_version"]), kContractVersion)}};
    return;
  }
  flaws_ = misshapen_ = evidence_schema().check(stated);
  if (sound("/run_id") && stated["run_id"] != compute_run_id(stated)) {
    add({{"/run_id",
          "is not the hash of the rest of the record, which has therefore been changed"}});
  }
  const bool is_candidate = sound("/baseline") && !stated["baseline"].is_null();
  if (is_candidate && must_be_baseline) {
    add({{"/baseline", "is not null, so this is a candidate's record"}});
    return;
  }
  const bool has_baseline = is_candidate ? load_baseline() : sound("/baseline");
  const bool has_logs = load_logs() && parse_logs();
  if (!has_baseline || !has_logs || (baseline_ && !shares_workload())) return;
  if (!std::ranges::all_of(std::array{"/artifact", "/plan", "/workload", "/budgets"},
                           [&](const char* part) { return sound(part); })) {
    return;
  }
  add(check_settings(stated["workload"], evidence_.workload));
  add(check_role(stated, is_candidate));
  add(differences(derive_record(evidence_, baseline_ ? &*baseline_ : nullptr), stated,
                  "recomputing it gives"));
}

bool Audit::sound(std::string_view pointer) const {
  return std::ranges::none_of(misshapen_, [&](const Flaw& flaw) {
    return lies_within(flaw.pointer, pointer) || lies_within(pointer, flaw.pointer);
  });
}

void Audit::add(const Flaws& more) {
  for (const Flaw& flaw : more) {
    if (sound(flaw.pointer)) flaws_.push_back(flaw);
  }
}

bool Audit::load_logs() {
  if (!sound("/raw_logs")) return false;
  const Json& listed = evidence_.record["raw_logs"];
  for (const auto& [name, log] : listed.items()) {
    const std::string path = log["path"];
    Faults faults;
    faults.attempt([&] {
      if (const auto problem = log_path_problem(evidence_.folder, path)) refuse("{}", *problem);
      const fs::path file = evidence_.folder / path;
      if (log["size"] != file_size(file) || log["sha256"] != Json(file_sha256(file))) {
        refuse("{} is not the file that was hashed", in_quotes(path));
      }
      evidence_.logs[name] = MappedFile(file).text();
    });
    if (!faults.empty()) add({{"/raw_logs/" + name, faults.messages().front()}});
  }
  return evidence_.logs.size() == listed.size();
}

bool Audit::parse_logs() try {
  if (!sound("/workload/speed") || !sound("/baseline")) return false;
  const Json& speed = evidence_.record["workload"]["speed"];
  Workload& workload = evidence_.workload;
  workload = {.concurrency = speed["max_concurrency"],
              .warmup_runs = speed["warmup_runs"],
              .recorded_runs = speed["recorded_runs"]};
  read_logs(evidence_.logs, workload);
  const bool is_candidate = !evidence_.record["baseline"].is_null();
  evidence_.trial = read_logs(evidence_.logs, std::as_const(workload), is_candidate);
  read_plan(evidence_.logs);
  return true;
} catch (const LogError& error) {
  add({{"/raw_logs/" + error.log(), error.what()}});
  return false;
}

bool Audit::load_baseline() {
  const Json& stated = evidence_.record;
  const std::string path = stated["baseline"]["path"];
  Faults faults;
  faults.attempt([&] {
    if (const auto problem = log_path_problem(evidence_.folder, path)) refuse("{}", *problem);
    Audit audit(read_record(evidence_.folder / path), (evidence_.folder / path).parent_path(),
                true);
    add(in_baseline(audit.flaws()));
    if (audit.flaws().empty()) baseline_ = std::move(audit.evidence_);
  });
  for (const std::string& message : faults.messages()) add({{"/baseline/path", message}});
  if (!baseline_) return false;

  Json shared;
  for (const char* key : {"software", "hardware", "workload"}) shared[key] = baseline_->record[key];
  add(differences(shared, stated, "the baseline's is"));
  return true;
}

// Whatever the hashes claim, tokens are paired only if the logs hold the same ones.
bool Audit::shares_workload() {
  const std::size_t before = flaws_.size();
  const auto text = [](const Logs& logs, const char* name) {
    return logs.contains(name) ? std::string_view(logs.at(name)) : "";
  };
  for (const char* name : kWorkloadLogs) {
    if (text(evidence_.logs, name) == text(baseline_->logs, name)) continue;
    add({{fmt::format("/raw_logs/{}", name), "is not the baseline's, so the workloads differ"}});
  }
  return flaws_.size() == before;
}

Flaws in_baseline(Flaws flaws) {
  for (Flaw& flaw : flaws) {
    flaw = {"/baseline",
            fmt::format("in its record, {}: {}", printable(flaw.pointer), flaw.message)};
  }
  return flaws;
}

}  // namespace assay
