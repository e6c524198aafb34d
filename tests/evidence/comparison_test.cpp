#include "evidence/comparison.h"

#include <gmock/gmock.h>

#include <numeric>
#include <regex>

#include "base/hash.h"
#include "base/mapped_file.h"
#include "evidence/budgets.h"
#include "evidence/replay.h"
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

std::vector<Token> ramp(Token first, int count) {
  std::vector<Token> tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

class Compared : public ::testing::Test {
 protected:
  Compared() {
    write_tiny_tokenizer(model_.path());
    all_ = run({"q8"});
  }

  Comparison comparison(const std::vector<std::string>& methods) const {
    const auto enter = [&](const std::string& method) {
      const ModelOptions options{.model_dir = model_.path(), .quant = {method}};
      return Entrant{method == "none" ? kBaselineProfile : method, options, preflight(options)};
    };
    Comparison it{enter("none"), {}};
    for (const std::string& method : methods) it.candidates.push_back(enter(method));
    it.workload = {
        .passages = {{ramp(1, 70)}, {ramp(90, 70), 2}, {ramp(180, 70)}},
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
    it.limits = {{"max_kl", 0.05}, {"max_ppl_increase", 50}, {"max_accuracy_drop", 100}};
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
    const Audit audit(read_record(out_.path() / name), out_.path());
    ASSERT_THAT(audit.flaws(), IsEmpty());
    EXPECT_THAT(check_weights(audit.evidence().record["artifact"]["files"], model_.path()),
                IsEmpty());
    EXPECT_THAT(check_plan(audit.evidence(), model_.path()), IsEmpty());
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
      "/(created|profile|artifact/model|budgets/.*/limit|run_id|plan/"
      "(?!weight|bits|matrices|methods).*)");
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
  EXPECT_THAT(pointers_of(audit_resealed(changed)), Contains("/baseline"));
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
  EXPECT_THAT(pointers_of(check_weights(record()["artifact"]["files"], model_.path())),
              ElementsAre("/artifact/files/1", "/artifact/files"));
}

TEST_F(Compared, AReplayCatchesLogsThatWereForgedWithCare) {
  const auto replayed = [&] {
    const Audit audit(record(), out_.path());
    EXPECT_THAT(audit.flaws(), IsEmpty());
    return pointers_of(replay(audit, model_.path(), {}, 2));
  };
  const auto forge = [&](Evidence& forged) {
    float& logprob = forged.trial.quality.scores[1].logprobs[0];
    logprob = std::nextafter(logprob, 0.0F);
    forged.logs["scores"] = to_logs(forged.trial).at("scores");
    for (Evidence& it : all_) {
      it.record = derive_record(it, &it == &all_.front() ? nullptr : &all_.front());
      EvidenceFolder(out_.path(), false).save(it);
    }
  };
  EXPECT_THAT(replayed(), IsEmpty());
  forge(all_.back());
  EXPECT_THAT(replayed(), ElementsAre("/raw_logs/scores"));
  forge(all_.front());
  EXPECT_THAT(replayed(), ElementsAre("/baseline"));
}

TEST_F(Compared, SettingsMustFitTheLogsAndTheRole) {
  const auto flaws_with = [&](Json changed, const char* pointer, const Json& value) {
    changed[Json::json_pointer(pointer)] = value;
    return pointers_of(audit_resealed(changed));
  };
  for (const char* pointer : {"/workload/text/max_tokens", "/workload/text/window",
                              "/workload/text/skip_tokens", "/workload/gsm8k/max_new_tokens"}) {
    EXPECT_THAT(flaws_with(all_.front().record, pointer, 1), ElementsAre(pointer));
  }
  EXPECT_THAT(flaws_with(all_.front().record, "/plan/llm_kv_type", "int4kv"),
              ElementsAre("/plan/llm_kv_type"));
  EXPECT_THAT(flaws_with(record(), "/budgets", Json::object()), Contains("/budgets/max_kl"));

  Evidence other = Audit(record(), out_.path()).evidence();
  other.record["plan"]["llm_kv_type"] = "int4kv";
  other.record["plan"]["llm_kv_quant_group_size"] = 4;
  EXPECT_THAT(pointers_of(check_plan(other, model_.path())), ElementsAre("/plan/cache_format"));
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

TEST_F(Compared, DoesNotResumeWithAnotherCache) {
  Comparison starved = comparison({"q8"});
  starved.baseline.options.cache_tokens = 128;
  EXPECT_THAT([&] { compare(std::move(starved), EvidenceFolder(out_.path(), false)); },
              refused_with("max_total_token_num"));
}

TEST_F(Compared, KeepsEditedReportsAndLogsThatAreNotItsOwn) {
  const std::string report = contents(out_.path() / kReportTable);
  for (const std::string& edited : {report + "notes", "notes" + report, std::string()}) {
    out_.write(kReportTable, edited);
    EXPECT_THAT([&] { run({"q8"}); }, refused_with("report.md"));
  }
  out_.write(kReportTable, report);
  rename(out_.path() / "q8.evidence.json", out_.path() / "kept.evidence.json");
  EXPECT_THAT([&] { run({"q8"}); }, refused_with("logs/q8"));
}

TEST_F(Compared, LeavesNoOldReportIfItStopsHalfway) {
  Comparison broken = comparison({"q8", "q4"});
  const TinyModel short_context({{"max_position_embeddings", "16"}});
  write_tiny_tokenizer(short_context.path());
  broken.candidates[1] = {"short", {short_context.path()}, preflight({short_context.path()})};
  EXPECT_ANY_THROW(compare(std::move(broken), EvidenceFolder(out_.path(), false)));
  EXPECT_FALSE(exists(out_.path() / kReportPage) || exists(out_.path() / kReportTable));
}

TEST_F(Compared, HasItsFolderToItself) {
  const EvidenceFolder first(out_.path(), false);
  EXPECT_THAT([&] { run({"q8"}); }, refused_with("another comparison is writing"));
}

TEST_F(Compared, ProfilesAreSafeAndDistinctFileNames) {
  EXPECT_EQ(to_profile("../<b> 混合.v2"), "_.__b__混合.v2");
  Comparison named = comparison({"q4", "q8"});
  for (const char* taken : {"Q4", "Baseline", "workload"}) {
    named.candidates[1].profile = taken;
    EXPECT_THAT([&] { require_distinct_profiles(named.candidates); }, refused_with(taken));
  }
}

TEST_F(Compared, SaysThatFiveAnswersInTwoHundredAreNoiseAndKeepsModelTextAsText) {
  EXPECT_THAT(Summary(all_).markdown(), HasSubstr("that budget shows nothing"));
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
  EXPECT_THAT(Summary(all_).markdown(),
              AllOf(says_noise, Not(HasSubstr("\n# x")), Not(HasSubstr("shows nothing"))));
  EXPECT_THAT(report_page(all_), AllOf(says_noise, HasSubstr("25 of 200"),
                                       HasSubstr("&#60;script&#62;"), Not(HasSubstr("<script"))));
}

TEST(Budget, ShowsItsLimitUnrounded) {
  EXPECT_EQ(budgets()[2].describe(0.9999), "at least 99.99%");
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
