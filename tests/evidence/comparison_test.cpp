#include "evidence/comparison.h"

#include <gmock/gmock.h>

#include <regex>

#include "base/hash.h"
#include "base/mapped_file.h"
#include "evidence/audit.h"
#include "evidence/budgets.h"
#include "evidence/report_page.h"
#include "evidence/summary.h"
#include "flaws.h"
#include "measure/engine_load.h"
#include "support/refusal.h"
#include "support/tiny_model.h"
#include "support/tiny_tokenizer.h"

namespace assay::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

std::string contents(const fs::path& file) { return std::string(MappedFile(file).text()); }

class Compared : public ::testing::Test {
 protected:
  Compared() {
    write_tiny_tokenizer(model_.path());
    all_ = run({"q8"});
  }

  Comparison comparison(const std::vector<std::string>& methods) const {
    const auto enter = [&](const std::string& method) {
      const ModelOptions options{.model_dir = model_.path(), .quant = {method}};
      return Entrant{method, options, preflight(options)};
    };
    Comparison it{enter("none"), {}};
    for (const std::string& method : methods) it.candidates.push_back(enter(method));
    it.workload = {
        .passages = {{{1, 2, 3, 4, 5}}, {{9, 8, 7, 6}, 2}, {{20, 30, 40}}},
        .prompts = {{fixed_request({1, 2}, 3), "first"}, {fixed_request({3}, 3), "second"}},
        .questions = {{fixed_request({4}, 2), "one", "1"}, {fixed_request({5}, 2), "two", "2"}},
        .timed = {{fixed_request({6, 7}, 2)}, {fixed_request({8}, 3)}},
        .concurrency = 2,
        .warmup_runs = 1,
        .recorded_runs = 2};
    it.sources = Json::parse(R"({
      "text": {"dataset": null, "dataset_sha256": null, "max_tokens": null, "window": null, "skip_tokens": null},
      "gsm8k": {"dataset": "sums.jsonl", "shots": 0, "questions": 2, "max_new_tokens": 2},
      "speed": {"dataset": null, "dataset_sha256": null}})");
    it.sources["gsm8k"]["dataset_sha256"] = sha256("sums");
    it.limits = {{"max_kl", 0.05}, {"max_accuracy_drop", 100}};
    return it;
  }

  std::vector<Evidence> run(const std::vector<std::string>& methods) const {
    return compare(comparison(methods), EvidenceFolder(out_.path(), false));
  }

  const Json& record() const { return all_.back().record; }

  /// What a forger would do who knows how `run_id` is made.
  Flaws audit_resealed(Json changed) const {
    changed["run_id"] = compute_run_id(changed);
    return Audit(changed, out_.path()).flaws();
  }

  Json with_log(const std::string& name, const std::string& text) const {
    Json changed = record();
    out_.write("forged", text);
    changed["raw_logs"][name] = {
        {"path", "forged"}, {"size", text.size()}, {"sha256", sha256(text)}};
    return changed;
  }

  TinyModel model_;
  TempDir out_;
  std::vector<Evidence> all_;
};

Json altered(const Json& value) {
  if (value.is_boolean()) return !value.get<bool>();
  if (value.is_number_integer()) return value.get<std::int64_t>() + 1;
  if (value.is_number()) return value.get<double>() * (1 + 1e-9) + 1e-9;
  if (value == "pass") return "fail";
  if (!value.is_string()) return 1;
  std::string text = value;
  text.back() = text.back() == '0' ? '1' : '0';
  return text;
}

TEST_F(Compared, WritesValidRecordsThatNameNoPlace) {
  for (const char* name : {"baseline.evidence.json", "q8.evidence.json"}) {
    Audit audit(read_record(out_.path() / name), out_.path());
    audit.check_weights(model_.path());
    EXPECT_THAT(audit.flaws(), IsEmpty());
  }
  for (const fs::directory_entry& file : fs::recursive_directory_iterator(out_.path())) {
    if (!file.is_regular_file()) continue;
    EXPECT_THAT(contents(file), Not(HasSubstr(model_.path().parent_path().string() + "/")));
  }
  EXPECT_EQ(record()["verdict"], "pass");
  EXPECT_EQ(record()["results"]["successful"], 4);
}

TEST_F(Compared, EveryChangedValueIsCaughtAndEveryFigureIsRecomputed) {
  // These say what was measured, and follow from no log.
  const std::regex stated(
      "/(created|profile|artifact/model|budgets/.*/limit|run_id|plan/(?!weight|bits|matrices).*)");
  const Json leaves = record().flatten();
  for (const auto& [pointer, value] : leaves.items()) {
    Json changed = record();
    changed[Json::json_pointer(pointer)] = altered(value);
    EXPECT_NE(changed["run_id"], compute_run_id(changed)) << pointer;
    if (std::regex_match(pointer, stated)) continue;
    const Flaws flaws = audit_resealed(changed);
    EXPECT_THAT(flaws, Not(IsEmpty())) << pointer;
    if (pointer.starts_with("/results")) {
      EXPECT_THAT(pointers_of(flaws), ElementsAre(pointer));
    }
  }
}

TEST_F(Compared, OneChangedByteOfAnyLogIsCaught) {
  ASSERT_EQ(record()["raw_logs"].size(), kAllLogs.size());
  for (const auto& [name, log] : record()["raw_logs"].items()) {
    const std::string original = all_.back().logs.at(name);
    std::string changed = original;
    changed[changed.size() / 2] ^= 1;
    out_.write(log["path"], changed);
    EXPECT_THAT(pointers_of(Audit(record(), out_.path()).flaws()), Contains("/raw_logs/" + name));
    out_.write(log["path"], original);
  }
}

TEST_F(Compared, ALogThatDoesNotAnswerTheWorkloadIsAFlawAndNoCrash) {
  for (const auto& [name, text] : all_.back().logs) {
    if (name == "recipe") continue;  // Only a replay reads it.
    const std::string first_line = text.substr(0, text.find('\n') + 1);
    for (const std::string& forged :
         {std::string(), text + first_line, text.substr(1), std::string("{}")}) {
      EXPECT_THAT(audit_resealed(with_log(name, forged)), Not(IsEmpty())) << name << forged;
    }
  }
}

TEST_F(Compared, AVerdictMustFollowFromItsBudget) {
  Json changed = record();
  changed["budgets"]["max_kl"]["limit"] = 0;
  EXPECT_THAT(pointers_of(audit_resealed(changed)),
              ::testing::IsSupersetOf({"/verdict", "/budgets/max_kl/verdict"}));
}

TEST_F(Compared, ReportsFlawsOfEveryKindAtOnce) {
  Json changed = record();
  changed["results"]["latency"]["p99_ttft_ms"] = 1e6;
  changed["results"]["memory"].erase("idle_mib");
  changed["hardware"]["threads"] = 7;
  EXPECT_THAT(pointers_of(Audit(changed, out_.path()).flaws()),
              ::testing::UnorderedElementsAre("/run_id", "/results/latency/p99_ttft_ms",
                                              "/results/memory/idle_mib", "/hardware/threads"));
}

TEST_F(Compared, ABaselineMustBeOne) {
  Json changed = record();
  changed["baseline"]["path"] = "q8.evidence.json";
  EXPECT_THAT(pointers_of(audit_resealed(changed)), Contains("/baseline/path"));
  changed["schema_version"] = "assay/2";
  EXPECT_THAT(pointers_of(audit_resealed(changed)), ElementsAre("/schema_version"));
}

TEST_F(Compared, ARecordSurvivesAJsonTool) {
  const std::string sorted = nlohmann::json(record()).dump(1);
  const std::string rewritten = std::regex_replace(sorted, std::regex(R"(\.0(,?\n))"), "$1");
  ASSERT_NE(rewritten, sorted);
  EXPECT_THAT(Audit(parse_json(rewritten, ""), out_.path()).flaws(), IsEmpty());
}

TEST_F(Compared, OtherWeightsAreCaught) {
  model_.edit_tensors(
      [](std::vector<TensorToWrite>& tensors) { std::swap(tensors[0], tensors[1]); });
  std::ofstream(model_.path() / "generation_config.json") << "{}";
  Audit audit(record(), out_.path());
  audit.check_weights(model_.path());
  EXPECT_THAT(pointers_of(audit.flaws()), ElementsAre("/artifact/files/1", "/artifact/files"));
}

TEST_F(Compared, AReplayCatchesLogsThatWereForgedWithCare) {
  const auto replay = [&] {
    Audit audit(record(), out_.path());
    EXPECT_THAT(audit.flaws(), IsEmpty());
    audit.replay(model_.path(), {}, 2);
    return pointers_of(audit.flaws());
  };
  EXPECT_THAT(replay(), IsEmpty());

  Evidence& forged = all_.back();
  float& divergence = forged.trial.quality.scores[1].divergences[0];
  divergence = std::nextafter(divergence, 1.0F);
  forged.logs["scores"] = to_logs(forged.trial).at("scores");
  forged.record = derive_record(forged, &all_.front());
  EvidenceFolder(out_.path(), false).save(forged);
  EXPECT_THAT(replay(), ElementsAre("/raw_logs/scores"));
}

TEST_F(Compared, ResumesWithoutMeasuringAgainAndJudgesAnew) {
  Comparison more = comparison({"q4", "q8"});
  more.limits["max_kl"] = 0;
  const std::vector<Evidence> again = compare(std::move(more), EvidenceFolder(out_.path(), false));
  EXPECT_EQ(again[0].record, all_[0].record);
  EXPECT_EQ(again[2].logs, all_[1].logs);  // Timings too.
  EXPECT_NE(again[2].record["verdict"], "pass");
  EXPECT_THAT(Audit(again[1].record, out_.path()).flaws(), IsEmpty());
}

TEST_F(Compared, ReplacesAnotherComparisonOnlyIfAsked) {
  const auto other = [&](bool overwrite) {
    Comparison changed = comparison({"q4"});
    changed.workload.recorded_runs = 1;
    compare(std::move(changed), EvidenceFolder(out_.path(), overwrite));
  };
  out_.write("notes.txt", "mine");
  EXPECT_THAT([&] { other(false); }, refused_with("recorded_runs", "--overwrite"));
  EXPECT_THAT(Audit(record(), out_.path()).flaws(), IsEmpty());
  other(true);
  EXPECT_FALSE(exists(out_.path() / "q8.evidence.json") || exists(out_.path() / "logs/q8"));
  EXPECT_EQ(contents(out_.path() / "notes.txt"), "mine");
}

TEST_F(Compared, KeepsAReportThatIsNotItsOwnAndAFolderThatIsInUse) {
  const TempDir folder;
  folder.write("report.md", "mine");
  const EvidenceFolder first(folder.path(), false);
  EXPECT_THAT([&] { compare(comparison({"q8"}), first); }, refused_with("report.md"));
  EXPECT_THAT([&] { EvidenceFolder(folder.path(), false); }, refused_with("another comparison"));
}

TEST_F(Compared, ProfilesAreSafeAndDistinctFileNames) {
  Comparison named = comparison({"q4", "q4", "q4"});
  named.candidates[0].name = "../<b>";
  named.candidates[1].name = named.candidates[2].name = "Baseline";
  const std::vector<Evidence> all = compare(std::move(named), EvidenceFolder(out_.path(), false));
  EXPECT_THAT((std::array{all[1].profile(), all[2].profile(), all[3].profile()}),
              ElementsAre("_.__b_", "Baseline-2", "Baseline-3"));
}

TEST_F(Compared, SaysThatFiveAnswersInTwoHundredAreNoiseAndKeepsModelTextAsText) {
  const std::string attack = "</pre><script>alert(1)</script>";
  for (Evidence& it : all_) {
    const bool is_baseline = &it == &all_.front();
    it.workload.questions.assign(200, {fixed_request({1}, 1), attack, "7"});
    it.trial.quality.answers.assign(200, {{}, attack + " 8"});
    std::fill_n(it.trial.quality.answers.begin() + (is_baseline ? 0 : 15), is_baseline ? 65 : 60,
                Reply{{}, "#### 7"});
    it.record["artifact"]["model"] = attack + "`|\n# x";
    if (!is_baseline) it.record["budgets"]["max_accuracy_drop"]["limit"] = 2;
    it.record = derive_record(it, is_baseline ? nullptr : &all_.front());
  }
  EXPECT_EQ(record()["verdict"], "inconclusive");
  const auto says_noise = AllOf(HasSubstr("30.0% against"), HasSubstr("15 were lost and 10 gained"),
                                HasSubstr("within noise"), HasSubstr("p = 0.42"));
  EXPECT_THAT(Summary(all_).markdown(), AllOf(says_noise, Not(HasSubstr("\n# x"))));
  EXPECT_THAT(report_page(all_), AllOf(says_noise, HasSubstr("25 of 200"),
                                       HasSubstr("&#60;script&#62;"), Not(HasSubstr("<script"))));
}

TEST(Budget, PassesOrFailsOnlyOnTheWholeInterval) {
  const Budget& most = budgets().front();
  EXPECT_EQ(most.judge({2, 1, 3}, 3), Verdict::kPass);
  EXPECT_EQ(most.judge({2, 1, 3}, 2.5), Verdict::kInconclusive);
  EXPECT_EQ(most.judge({2, 1, 3}, 1.5), Verdict::kInconclusive);
  EXPECT_EQ(most.judge({2, 1, 3}, 0.5), Verdict::kFail);
  const Budget& least = budgets().back();
  EXPECT_EQ(least.judge({2, 1, 3}, 1), Verdict::kPass);
  EXPECT_EQ(least.judge({2, 1, 3}, 3.5), Verdict::kFail);
}

// A change that breaks this breaks users' records: it needs a new version of the contract.
TEST(StoredEvidence, OfVersion1StaysValid) {
  const fs::path folder = ASSAY_STORED_EVIDENCE "/v1";
  EXPECT_THAT(Audit(read_record(folder / "q8.evidence.json"), folder).flaws(), IsEmpty());
}

}  // namespace
}  // namespace assay::testing
