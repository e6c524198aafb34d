#include "evidence/comparison.h"

#include <fmt/chrono.h>
#include <spdlog/spdlog.h>
#include <spdlog/stopwatch.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <utility>

#include "base/progress.h"
#include "base/spelling.h"
#include "evidence/budgets.h"
#include "evidence/provenance.h"
#include "evidence/report_page.h"
#include "evidence/results.h"
#include "evidence/summary.h"
#include "text/utf8.h"

namespace assay {
namespace {

class Referee {
 public:
  Referee(Comparison comparison, const EvidenceFolder& folder)
      : comparison_(std::move(comparison)), folder_(folder), pool_(comparison_.threads) {
    Json workload = comparison_.sources;
    workload["speed"].update(describe_load(comparison_.workload));
    workload["speed"]["max_total_token_num"] = comparison_.baseline.options.cache_tokens;
    shared_ = {{"software", describe_software()},
               {"hardware", describe_hardware(comparison_.baseline.preflight.plan.platform(),
                                              comparison_.threads)},
               {"workload", workload}};

    // Every conflict with the folder's contents is found before any model loads.
    enter(comparison_.baseline);
    for (const Entrant& candidate : comparison_.candidates) enter(candidate);
  }

  std::vector<Evidence> run() && {
    std::vector<Evidence> all;
    all.reserve(places_.size());
    folder_.remove_reports();
    for (Place& place : places_) {
      const Evidence* const baseline = all.empty() ? nullptr : &all.front();
      announce(place, all.size() + 1);
      const bool is_new = !place.evidence;
      Evidence evidence = is_new ? measure(place, baseline) : *std::move(place.evidence);
      if (is_new && !baseline) folder_.remove_records();
      if (baseline) evidence.record["budgets"] = describe_limits();
      evidence.record = derive_record(evidence, baseline);
      folder_.save(evidence);
      all.push_back(std::move(evidence));
    }
    folder_.save_report(kReportTable, Summary(all).markdown());
    folder_.save_report(kReportPage, report_page(all));
    return all;
  }

 private:
  struct Place {
    const Entrant* entrant;
    Json setup;  ///< What a stored record must match to stand for a new trial.
    std::optional<Evidence> evidence;
  };

  void enter(const Entrant& entrant) {
    const std::string& profile = entrant.profile;
    const std::filesystem::path& model = entrant.preflight.plan.folder();
    if (!files_.contains(model)) files_[model] = describe_files(model);
    Json setup{{"profile", profile},
               {"artifact", {{"files", files_[model]}}},
               {"plan", describe_plan(entrant.preflight.plan, entrant.options)}};
    setup.update(shared_);
    std::optional<Evidence> found = folder_.find(profile, setup);
    if (!found) work_left_ += work_of(profile);
    places_.emplace_back(&entrant, std::move(setup), std::move(found));
  }

  /// A candidate's trial runs the baseline too.
  static int work_of(const std::string& profile) { return profile == kBaselineProfile ? 2 : 3; }

  void announce(const Place& place, std::size_t number) const {
    std::string state = place.evidence ? "finished earlier" : "measuring";
    if (!place.evidence && work_done_ > 0) {
      const double seconds = stopwatch_.elapsed().count() * work_left_ / work_done_;
      state += fmt::format("; about {} left in all", describe_seconds(seconds));
    }
    spdlog::info("[{}/{}] {}: {}", number, places_.size(), place.entrant->profile, state);
  }

  Evidence measure(const Place& place, const Evidence* baseline) {
    const Preflight& model = place.entrant->preflight;
    Evidence evidence{.workload = baseline ? baseline->workload : comparison_.workload};
    evidence.trial =
        baseline ? try_candidate(model, comparison_.baseline.preflight, evidence.workload, pool_)
                 : try_baseline(model, evidence.workload, comparison_.generated_tokens, pool_);
    evidence.logs = {{"plan", plan_log(model.plan)}, {"recipe", recipe_log(model.recipe)}};
    evidence.logs.merge(to_logs(evidence.workload));
    evidence.logs.merge(to_logs(evidence.trial));

    const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
    Json& record = evidence.record;
    record = {{"schema_version", kContractVersion},
              {"run_id", nullptr},
              {"created", fmt::format("{:%FT%TZ}", now)},
              {"profile", nullptr},
              {"verdict", nullptr},
              {"budgets", Json::object()},
              {"baseline", nullptr},
              {"artifact", {{"model", public_name(*place.entrant->options.model_dir)}}}};
    record.update(place.setup, /*merge_objects=*/true);
    if (baseline) record["baseline"]["path"] = EvidenceFolder::record_name(kBaselineProfile);
    work_done_ += work_of(place.entrant->profile);
    work_left_ -= work_of(place.entrant->profile);
    return evidence;
  }

  Json describe_limits() const {
    Json limits = Json::object();
    for (const Budget& budget : budgets()) {
      const auto limit = comparison_.limits.find(budget.name);
      if (limit != comparison_.limits.end()) limits[budget.name]["limit"] = limit->second;
    }
    return limits;
  }

  Comparison comparison_;
  const EvidenceFolder& folder_;
  WorkerPool pool_;
  Json shared_;
  std::map<std::filesystem::path, Json> files_;
  std::vector<Place> places_;
  spdlog::stopwatch stopwatch_;
  int work_done_ = 0;
  int work_left_ = 0;
};

}  // namespace

std::string to_profile(std::string name) {
  constexpr std::size_t kLongest = 120;
  name.resize(std::max<std::size_t>(valid_utf8_size(name.substr(0, kLongest)), 1));
  for (char& letter : name) {
    const auto code = static_cast<unsigned char>(letter);
    const bool may_follow = &letter != name.data() && std::string_view("+-.").contains(letter);
    if (code < 0x80 && std::isalnum(code) == 0 && !may_follow) letter = '_';
  }
  return name;
}

void require_distinct_profiles(const std::vector<Entrant>& candidates) {
  // Some file systems ignore letter case.
  std::vector<std::string> taken{kBaselineProfile, kWorkloadFolder};
  for (const Entrant& candidate : candidates) {
    if (std::ranges::any_of(taken,
                            [&](const auto& it) { return same_letters(it, candidate.profile); })) {
      refuse(
          "the name {} is taken; give each candidate once, and its file or folder a name of its "
          "own",
          in_quotes(candidate.profile));
    }
    taken.push_back(candidate.profile);
  }
}

std::vector<Evidence> compare(Comparison comparison, const EvidenceFolder& folder) {
  return Referee(std::move(comparison), folder).run();
}

}  // namespace assay
