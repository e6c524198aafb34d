#include "evidence/audit.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/isa.h"
#include "base/hash.h"
#include "base/mapped_file.h"
#include "base/spelling.h"
#include "checkpoint/hub.h"
#include "evidence/log_path.h"
#include "evidence/provenance.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

bool lies_within(std::string_view pointer, std::string_view outer) {
  return pointer.starts_with(outer) &&
         (pointer.size() == outer.size() || pointer[outer.size()] == '/');
}

/// How the files of a model differ from those that a record lists.
Flaws weight_flaws(const Json& listed, const std::string& model_dir) {
  const Json files = describe_files(locate_model(model_dir, ModelFiles::kAll));
  const auto find = [](const Json& all, const Json& file) {
    return std::ranges::find_if(all, [&](const Json& it) { return it["name"] == file["name"]; });
  };
  Flaws flaws;
  const auto add = [&](std::string pointer, const Json& file, std::string_view problem) {
    const std::string name = in_quotes(file["name"].get<std::string>());
    flaws.push_back({std::move(pointer), fmt::format("{} in {} {}", name, model_dir, problem)});
  };
  for (std::size_t i = 0; i < listed.size(); ++i) {
    const std::string pointer = fmt::format("/artifact/files/{}", i);
    const auto file = find(files, listed[i]);
    if (file == files.end()) {
      add(pointer, listed[i], "is missing");
    } else if (!differences(*file, listed[i], "").empty()) {
      add(pointer, listed[i], "is not the file that was measured");
    }
  }
  for (const Json& file : files) {
    if (find(listed, file) == listed.end()) add("/artifact/files", file, "was not measured");
  }
  return flaws;
}

/// Counted from 1.
std::size_t first_different_line(std::string_view first, std::string_view second) {
  return std::count(first.begin(), std::ranges::mismatch(first, second).in1, '\n') + 1;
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

Audit::Audit(Json record, fs::path folder, bool must_be_baseline) : folder_(std::move(folder)) {
  evidence_.record = std::move(record);
  const Json& stated = evidence_.record;
  if (is_assay_record(stated) && stated["schema_version"] != kContractVersion) {
    misshapen_ = {{"", ""}};
    flaws_ = {{"/schema_version",
               fmt::format("is {}, and this build reads {}; use a later assay",
                           printable(stated["schema_version"].dump()), kContractVersion)}};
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
  if (has_baseline && has_logs && sound("/artifact") && sound("/plan") && sound("/workload") &&
      sound("/budgets")) {
    add(differences(derive_record(evidence_, baseline_ ? &*baseline_ : nullptr), stated,
                    "recomputing it gives"));
  }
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
      if (const auto problem = log_path_problem(folder_, path)) refuse("{}", *problem);
      const fs::path file = folder_ / path;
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
  const auto is_quantized = [](const LoggedMatrix& matrix) { return matrix.method != "none"; };
  if (std::ranges::any_of(read_plan(evidence_.logs), is_quantized) && !is_candidate) {
    add({{"/baseline", "is null, but the plan quantizes, so this is no baseline"}});
  }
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
    if (const auto problem = log_path_problem(folder_, path)) refuse("{}", *problem);
    Audit audit(read_record(folder_ / path), (folder_ / path).parent_path(), true);
    for (const auto& [pointer, message] : audit.flaws()) {
      faults.add("{}: {}: {}", printable(path), pointer, message);
    }
    if (audit.flaws().empty()) baseline_ = std::move(audit.evidence_);
  });
  for (const std::string& message : faults.messages()) add({{"/baseline/path", message}});
  if (!baseline_) return false;

  Json shared;
  for (const char* key : {"software", "hardware", "workload"}) shared[key] = baseline_->record[key];
  add(differences(shared, stated, "the baseline's is"));
  // Whatever the hashes claim, tokens are paired only if the logs are of the same ones.
  return sound("/raw_logs") && std::ranges::all_of(kWorkloadLogs, [&](const char* name) {
           const auto hash = [&](const Json& record) {
             return record["raw_logs"].value(Json::json_pointer(fmt::format("/{}/sha256", name)),
                                             "");
           };
           if (hash(stated) == hash(baseline_->record)) return true;
           add({{fmt::format("/raw_logs/{}", name),
                 "is not the baseline's, so the workloads differ"}});
           return false;
         });
}

void Audit::check_weights(const std::string& model_dir) {
  if (sound("/artifact")) add(weight_flaws(evidence_.record["artifact"]["files"], model_dir));
}

void Audit::replay(const std::string& model_dir, const std::optional<std::string>& baseline_dir,
                   int threads) {
  if (!flaws_.empty()) return;
  const Json& record = evidence_.record;
  std::optional<Preflight> baseline;
  if (baseline_) {
    const Json& files = baseline_->record["artifact"]["files"];
    if (baseline_dir) {
      for (const Flaw& flaw : weight_flaws(files, *baseline_dir))
        add({{"/baseline", flaw.message}});
    } else if (files != record["artifact"]["files"]) {
      refuse("--replay: this record's baseline has other weights; give them with --baseline_dir");
    }
    if (!flaws_.empty()) return;
    baseline = preflight({.model_dir = baseline_dir.value_or(model_dir)});
  } else if (baseline_dir) {
    refuse("--baseline_dir: this is the baseline's own record; leave it out");
  }
  Faults faults;
  faults.attempt("--replay needs the record's instruction set",
                 [&] { cpu::select_isa(record["hardware"]["isa"].get<std::string>()); });
  faults.refuse_if_any();

  const fs::path recipe = folder_ / record["raw_logs"]["recipe"]["path"].get<std::string>();
  const ModelOptions options = plan_options(Field(record["plan"], "plan"), model_dir, recipe);
  const Preflight model = preflight(options);
  add(differences({{"plan", describe_plan(model, options)}}, record, "its recipe gives"));
  if (!flaws_.empty()) return;
  if (baseline) require_baseline(*baseline, model);

  WorkerPool pool(threads);
  const Quality quality =
      replay_quality(model, baseline ? &*baseline : nullptr, evidence_.workload, pool);
  const bool same_build = differences(describe_software(), record["software"], "").empty();
  for (const auto& [name, text] : to_logs(quality)) {
    const std::string& logged = evidence_.logs.at(name);
    if (text == logged) continue;
    add({{"/raw_logs/" + name,
          fmt::format("the replay differs from line {} on{}", first_different_line(logged, text),
                      same_build ? "" : "; this is another build of assay, which may be why")}});
  }
}

}  // namespace assay
