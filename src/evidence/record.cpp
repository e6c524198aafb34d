#include "evidence/record.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/hash.h"
#include "evidence/budgets.h"
#include "evidence/results.h"
#include "evidence/schema/value.h"

namespace assay {
namespace {

/// Keys in order, no white space, ASCII alone, and each number in its shortest form (1.0 is 1), so
/// that a JSON tool may rewrite a record without harm.
std::string canonical(const Json& value) {
  if (value.is_number()) return fmt::to_string(value.get<double>() + 0.0);  // -0 is 0.
  if (!value.is_structured()) return value.dump(-1, ' ', /*ensure_ascii=*/true);
  std::vector<std::string> parts;
  for (const auto& [key, member] : value.items()) {
    parts.push_back((value.is_object() ? canonical(key) + ":" : "") + canonical(member));
  }
  if (value.is_array()) return fmt::format("[{}]", fmt::join(parts, ","));
  std::ranges::sort(parts);
  return fmt::format("{{{}}}", fmt::join(parts, ","));
}

void derive_plan(const Logs& logs, Json& plan) {
  double weights = 0;
  double bytes = 0;
  std::set<std::string> methods;
  for (const LoggedMatrix& matrix : read_plan(logs)) {
    weights += matrix.weights;
    bytes += matrix.bytes;
    methods.insert(matrix.method);
  }
  plan["matrices_sha256"] = sha256(logs.at("plan"));
  plan["methods"] = methods;
  plan["weight_bytes"] = std::llround(bytes);
  plan["bits_per_weight"] = 8 * bytes / weights;
}

void derive_workload(const Workload& workload, Json& json) {
  std::string all;
  for (const auto& [name, text] : to_logs(workload)) all += text;
  json["prompt_tokens_sha256"] = sha256(all);
  if (!workload.questions.empty() || !json["gsm8k"].is_null()) {
    json["gsm8k"]["questions"] = workload.questions.size();
  }
  json["speed"].update(describe_load(workload));
}

void derive_verdict(Json& record) {
  Verdict gravest = Verdict::kPass;
  for (const Budget& budget : budgets()) {
    if (!record["budgets"].contains(budget.name)) continue;
    const Estimate estimate = budget.estimate_in(record);
    Json& entry = record["budgets"][budget.name];
    const Verdict verdict = budget.judge(estimate, entry["limit"]);
    entry["verdict"] = name_of(verdict);
    gravest = std::max(gravest, verdict);
  }
  const bool is_baseline = record["baseline"].is_null();
  record["verdict"] = is_baseline ? "baseline" : name_of(gravest);
  const Json correctness{
      {"passed", gravest == Verdict::kPass},
      {"metric", "mean_kl"},
      {"value", is_baseline ? Json(0) : record["results"]["paired"]["mean_kl"]["value"]},
      {"tolerance", record.value("/budgets/max_kl/limit"_json_pointer, 0.0)}};
  record["results"]["correctness"] = correctness;
}

bool same_value(const Json& expected, const Json& found) {
  if (!expected.is_number_float() || !found.is_number()) return expected == found;
  const double value = expected;
  return std::isfinite(value) &&
         std::abs(value - found.get<double>()) <= 1e-12 * std::max(std::abs(value), 1e-3);
}

void compare(const Json& expected, const Json& found, const Json::json_pointer& where,
             std::string_view source, Flaws& flaws) {
  const bool same_shape =
      expected.type() == found.type() && (!expected.is_array() || expected.size() == found.size());
  if (expected.is_structured() && same_shape) {
    static const Json kAbsent;
    for (const auto& [key, value] : expected.items()) {
      const Json::json_pointer step = Json::json_pointer() / key;
      compare(value, found.contains(step) ? found[step] : kAbsent, where / key, source, flaws);
    }
  } else if (!same_value(expected, found)) {
    flaws.push_back({where.to_string(), fmt::format("is {}, but {} {}", schema::describe(found),
                                                    source, schema::describe(expected))});
  }
}

}  // namespace

bool is_assay_record(const Json& document) {
  const auto version = document.find("schema_version");
  return version != document.end() && version->is_string() &&
         version->get<std::string_view>().starts_with(kContractPrefix);
}

const Schema& evidence_schema() {
  constexpr std::string_view kText =
#include "evidence-v1.schema.json.inc"
      ;
  static const Schema kSchema(parse_json(kText, "the evidence schema"));
  return kSchema;
}

Json derive_record(const Evidence& evidence, const Evidence* baseline) {
  Json record = evidence.record;
  record["artifact"]["artifact_files_sha256"] = sha256(canonical(record["artifact"]["files"]));
  derive_plan(evidence.logs, record["plan"]);
  derive_workload(evidence.workload, record["workload"]);
  if (baseline) record["baseline"]["run_id"] = baseline->record["run_id"];
  record["results"] =
      describe_results(evidence.workload, evidence.trial, baseline ? &baseline->trial : nullptr);
  derive_verdict(record);
  return record;
}

std::string compute_run_id(Json record) {
  record.erase("run_id");
  return sha256(canonical(record));
}

Flaws differences(const Json& expected, const Json& found, std::string_view source_of_expected) {
  Flaws flaws;
  compare(expected, found, Json::json_pointer(), source_of_expected, flaws);
  return flaws;
}

}  // namespace assay
