#include "evidence/replay.h"

#include <algorithm>

#include "backend/cpu/isa.h"
#include "base/spelling.h"
#include "checkpoint/hub.h"
#include "evidence/provenance.h"

namespace assay {
namespace {

ModelOptions options_of(const Evidence& evidence, const std::string& model_dir) {
  const std::string recipe = evidence.record["raw_logs"]["recipe"]["path"];
  ModelOptions options =
      plan_options(Field(evidence.record["plan"], "plan"), model_dir, evidence.folder / recipe);
  options.hardware_platform = evidence.record["hardware"]["platform"];
  return options;
}

/// Each instruction set rounds in its own way.
void select_hardware(const Json& hardware) {
  const Platform platform = parse_platform(hardware["platform"].get<std::string>());
  const std::string isa = hardware["isa"];
  if (const auto why = unavailable(platform)) refuse("{}: {}", in_quotes(isa), *why);
  cpu::select_isa(isa.substr(isa.find('+') + 1));
  if (const std::string own = hardware_of(platform).isa; own != isa) {
    refuse("that is {}, and this machine's is {}", in_quotes(isa), own);
  }
}

/// Counted from 1.
std::size_t first_different_line(std::string_view first, std::string_view second) {
  return std::count(first.begin(), std::ranges::mismatch(first, second).in1, '\n') + 1;
}

Flaws compare_logs(const Quality& replayed, const Evidence& evidence) {
  const bool same_build = differences(describe_software(), evidence.record["software"], "").empty();
  Flaws flaws;
  for (const auto& [name, text] : to_logs(replayed)) {
    const std::string& logged = evidence.logs.at(name);
    if (text == logged) continue;
    flaws.push_back(
        {"/raw_logs/" + name,
         fmt::format("the replay differs from line {} on{}", first_different_line(logged, text),
                     same_build ? "" : "; this is another build of assay, which may be why")});
  }
  return flaws;
}

}  // namespace

Flaws check_weights(const Json& listed, const std::string& model_dir) {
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

Flaws check_plan(const Evidence& evidence, const std::string& model_dir) {
  const ModelOptions options = options_of(evidence, model_dir);
  Findings findings;
  const Draft draft = draft_plan(options, Purpose::kCheck, findings);
  if (!draft.plan) return {{"/plan", "cannot be made again: " + findings.faults.messages().at(0)}};
  return differences({{"plan", describe_plan(*draft.plan, options)}}, evidence.record,
                     "its recipe gives");
}

Flaws replay(const Audit& audit, const std::string& model_dir,
             const std::optional<std::string>& baseline_dir, int threads) {
  const Evidence& own = audit.evidence();
  const std::optional<Evidence>& baseline = audit.baseline();
  if (baseline_dir && !baseline)
    refuse("--baseline_dir: this is the baseline's own record; leave it out");
  const Json::json_pointer weights("/artifact/artifact_files_sha256");
  if (!baseline_dir && baseline && baseline->record[weights] != own.record[weights]) {
    refuse("--replay: this record's baseline has other weights; give them with --baseline_dir");
  }
  Faults faults;
  faults.attempt("--replay needs the record's instruction set",
                 [&] { select_hardware(own.record["hardware"]); });
  faults.refuse_if_any();

  WorkerPool pool(threads);
  const Preflight model = preflight(options_of(own, model_dir));
  if (!baseline) return compare_logs(replay_quality(model, nullptr, own.workload, pool), own);

  const std::string plain_dir = baseline_dir.value_or(model_dir);
  Flaws flaws =
      baseline_dir ? check_weights(baseline->record["artifact"]["files"], plain_dir) : Flaws();
  if (flaws.empty()) flaws = check_plan(*baseline, plain_dir);
  if (!flaws.empty()) return in_baseline(flaws);
  const Preflight plain = preflight(options_of(*baseline, plain_dir));
  require_baseline(plain, model);
  flaws = compare_logs(replay_quality(plain, nullptr, own.workload, pool), *baseline);
  if (!flaws.empty()) return in_baseline(flaws);
  return compare_logs(replay_quality(model, &plain, own.workload, pool), own);
}

}  // namespace assay
