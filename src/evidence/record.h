#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

#include "evidence/logs.h"
#include "evidence/schema.h"

namespace assay {

/// Every version of assay's contract starts so, and no version of Ascend's does.
inline constexpr std::string_view kContractPrefix = "assay/";
inline constexpr std::string_view kContractVersion = "assay/1";

bool is_assay_record(const Json& document);

/// schemas/evidence-v1.schema.json.
const Schema& evidence_schema();

/// A record, its logs, and what those say.
struct Evidence {
  Json record;
  Logs logs;
  Workload workload;
  Trial trial;
  std::filesystem::path folder;  ///< Where the record's paths start, if it was read.

  std::string profile() const { return record["profile"]; }
};

/// The record, with every field that follows from the logs, the baseline and the budgets' limits
/// computed afresh. Writing and checking a record are this one function.
Json derive_record(const Evidence& evidence, const Evidence* baseline);

/// What a record's `run_id` must be: a hash of all else in it.
std::string compute_run_id(Json record);

/// The values of `expected` that `found` lacks or has otherwise; further keys do not count. Numbers
/// may differ in their last digits, as mathematical libraries do.
Flaws differences(const Json& expected, const Json& found, std::string_view source_of_expected);

}  // namespace assay
