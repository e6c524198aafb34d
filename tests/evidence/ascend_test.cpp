#include "evidence/ascend.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <cmath>
#include <cstdint>
#include <set>

#include "evidence/flaws.h"
#include "evidence/log_path.h"
#include "support/temp_dir.h"

namespace assay::testing {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Optional;
using ::testing::UnorderedElementsAreArray;
using Changes = std::vector<std::pair<std::string, Json>>;

/// Its figures are made up.
Json sound_record() {
  Json record = Json::parse(R"({
    "schema_version": "1.1.0", "run_id": "run", "profile": "W4A8",
    "artifact": {"model": "m", "artifact_id": "a"},
    "software": {"cann": "1", "torch_npu": "2", "vllm": "3", "vllm_ascend": "4", "extension": "5"},
    "hardware": {"npu_model": "n", "npu_count": 2, "tensor_parallel": 2, "device_ids": [0, 3]},
    "workload": {"dataset": "d", "dataset_revision": "r", "prompts": 10, "request_rate": 0.5,
                 "max_concurrency": 4, "input_tokens": 128, "output_tokens": "varies",
                 "warmup_runs": 0, "recorded_runs": 3},
    "results": {
      "successful": 9, "failed": 1,
      "correctness": {"passed": true, "metric": "c", "value": 0, "tolerance": 0.5},
      "quality": {"metric": "q", "value": 1, "bf16_delta": -1},
      "throughput": {"requests_per_second": 1, "output_tokens_per_second": 2,
                     "total_tokens_per_second": 3},
      "latency": {"mean_ttft_ms": 1, "p99_ttft_ms": 2, "mean_tpot_ms": 3, "p99_tpot_ms": 4},
      "hbm": {"idle_mib": 10, "loaded_mib": 20, "peak_mib": 30}},
    "raw_logs": ["run.log", "https://logs.invalid/../run"]})");
  record["artifact"]["artifact_files_sha256"] = std::string(64, 'a');
  record["workload"]["dataset_sha256"] = std::string(64, '0');
  return record;
}

class Ascend : public ::testing::Test {
 public:
  Ascend() { folder.write("run.log", ""); }

  Flaws flaws_after(const Changes& changes) const {
    Json record = sound_record();
    for (const auto& [pointer, value] : changes) record[Json::json_pointer(pointer)] = value;
    return check_ascend_record(record, folder.path());
  }

  const TempDir folder;
};

TEST_F(Ascend, TakesWhatTheContractAllows) {
  const Changes cases[] = {
      {},
      {{"/hardware/tensor_parallel", 1}},
      {{"/results/hbm/idle_mib", 30}, {"/results/hbm/loaded_mib", 30.0}},
      {{"/results/correctness/passed", false}, {"/results/latency/p99_ttft_ms", 0}},
      {{"/workload/input_tokens", 1.0}, {"/workload/output_tokens", " "}},
      {{"/workload/prompts", UINT64_MAX}, {"/results/successful", UINT64_MAX - 1}},
      {{"/run_id", "\u200B"}, {"/raw_logs/0", "./run.log"}},
  };
  for (const Changes& changes : cases) EXPECT_THAT(flaws_after(changes), IsEmpty());
}

TEST_F(Ascend, OneCauseGivesOneFlawAtItsPlace) {
  const std::tuple<std::string, Json, const char*> cases[] = {
      {"", Json::array(), "expected an object"},
      {"/schema_version", "1.0.0", "expected '1.1.0'"},
      {"/profile", Json::array(), "'W4A4' or 'W4A8'"},
      {"/run_id", "", "at least 1 character"},
      {"/software/vllm", " \t\x1F\u00A0\u3000", "white space"},
      {"/software/vlm", " ", "unknown key"},
      {"/workload/dataset_sha256", std::string(64, '0') + "\n", "pattern"},
      {"/hardware", Json::array({1.0}), "expected an object"},
      {"/hardware/npu_count", 0, "at least 1"},
      {"/hardware/npu_count", 1.0, "no point or exponent"},
      {"/hardware/tensor_parallel", 3, "at most npu_count, 2, got 3"},
      {"/hardware/tensor_parallel", UINT64_MAX, "at most npu_count"},
      {"/hardware/device_ids", Json::array({0}), "npu_count, 2, got 1 item"},
      {"/hardware/device_ids", Json::array(), "at least 1 item"},
      {"/hardware/device_ids/1", 0.0, "distinct"},
      {"/hardware/device_ids/1", 1.0, "no point or exponent"},
      {"/workload/prompts", 1e30, "below 2^64"},
      {"/workload/input_tokens", nullptr, "an integer of at least 0 or a string"},
      {"/results/successful", 10, "workload.prompts, 10, got 10 + 1"},
      {"/results/failed", true, "expected an integer"},
      {"/results/quality/bf16_delta", HUGE_VAL, "expected a number"},
      {"/results/hbm/loaded_mib", 9.5, "at least idle_mib, 10, got 9.5"},
      {"/results/hbm/peak_mib", 5, "at least loaded_mib, 20, got 5"},
      {"/raw_logs", "absent.log", "expected an array"},
      {"/raw_logs/0", " ", "white space"},
      {"/raw_logs/1", "run.log", "distinct"},
      {"/raw_logs/1", "http://logs.invalid/run", "No such file"},
  };
  for (const auto& [pointer, value, cause] : cases) {
    EXPECT_THAT(flaws_after({{pointer, value}}),
                ElementsAre(::testing::FieldsAre(pointer, HasSubstr(cause))));
  }
}

TEST_F(Ascend, ARuleAppliesWheneverItsOwnInputsAreSound) {
  const Changes changes = {
      {"/run_id", 1},
      {"/hardware/tensor_parallel", 3},
      {"/hardware/device_ids", {0, 1, 2}},
      {"/hardware/device_ids/0", "first"},
      {"/results/successful", 0},
      {"/results/hbm/loaded_mib", nullptr},
      {"/results/hbm/peak_mib", 9},
      {"/raw_logs/0", 0},
      {"/raw_logs/1", "absent.log"},
  };
  std::vector<std::string> changed;
  for (const auto& [pointer, value] : changes) changed.push_back(pointer);
  EXPECT_THAT(pointers_of(flaws_after(changes)), UnorderedElementsAreArray(changed));
}

TEST_F(Ascend, ASumDoesNotWrapAround) {
  EXPECT_THAT(
      pointers_of(flaws_after({{"/results/successful", UINT64_MAX}, {"/results/failed", 11}})),
      ElementsAre("/results/successful"));
}

TEST_F(Ascend, ALogIsAFileBelowTheRecord) {
  const std::filesystem::path& root = folder.path();
  create_directory(root / "logs");
  folder.write("logs/..a", "");
  create_symlink("../run.log", root / "logs/link");
  create_symlink(root / "loop", root / "loop");
  ASSERT_EQ(mkfifo((root / "pipe").c_str(), 0600), 0);

  for (const char* path : {"run.log", "logs/..a", "logs//./link"}) {
    EXPECT_EQ(log_path_problem(root, path), std::nullopt);
  }
  const std::pair<std::string, const char*> cases[] = {
      {root / "run.log", "relative"},
      {"logs/../run.log", "without '..'"},
      {"", "the path of a file"},
      {"run.log\0.txt"s, "the path of a file"},
      {"absent", "No such file"},
      {"logs", "not a regular file"},
      {"pipe", "not a regular file"},
      {"loop", "symbolic links"},
      {std::string(100'000, 'a'), "too long"},
  };
  for (const auto& [path, cause] : cases) {
    EXPECT_THAT(log_path_problem(root, path), Optional(HasSubstr(cause)));
  }
}

TEST_F(Ascend, AnyDamageGivesReadableFlawsAtDistinctPlaces) {
  const std::vector<Json> leaves = {nullptr,
                                    true,
                                    0,
                                    -1,
                                    2,
                                    2.0,
                                    1e308,
                                    std::nan(""),
                                    UINT64_MAX,
                                    "",
                                    " ",
                                    "/",
                                    "..",
                                    "\0"s,
                                    "\xFF",
                                    "run.log",
                                    std::string(5000, '\n'),
                                    INT64_MIN};
  EXPECT_TRUE(rc::check([&] {
    Json record = sound_record();
    for (int step = 0; step < 8; ++step) {
      const Json flat = record.flatten();
      std::vector<std::string> places;
      for (const auto& leaf : flat.items()) places.push_back(leaf.key());
      Json::json_pointer place(*rc::gen::elementOf(places));
      if (*rc::gen::element(true, false, false)) place = place.parent_pointer();
      record[place] = any_value(2, leaves);

      const Flaws flaws = check_ascend_record(record, folder.path());
      const std::vector<std::string> pointers = pointers_of(flaws);
      RC_ASSERT(std::set(pointers.begin(), pointers.end()).size() == flaws.size());
      for (const Flaw& flaw : flaws) {
        RC_ASSERT(is_short_and_printable(flaw.message));
        RC_ASSERT(record.contains(Json::json_pointer(flaw.pointer).parent_pointer()));
      }
    }
  }));
}

}  // namespace
}  // namespace assay::testing
