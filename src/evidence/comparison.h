#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "evidence/evidence_folder.h"

namespace assay {

/// A model that is ready to be measured.
struct Entrant {
  std::string profile;
  ModelOptions options;
  Preflight preflight;
};

struct Comparison {
  Entrant baseline;
  std::vector<Entrant> candidates;
  Workload workload;
  std::optional<int> generated_tokens;  ///< For a workload without passages.
  Json sources;  ///< The part of a record's `workload` that says where the workload came from.
  std::map<std::string, double> limits;  ///< By the budget's name.
  int threads = 1;
};

/// A candidate's name, made fit to be a file's.
std::string to_profile(std::string name);

void require_distinct_profiles(const std::vector<Entrant>& candidates);

/// Measures what the folder does not hold yet, judges every candidate, and writes the records and
/// the reports. Returns the evidence, the baseline's first.
std::vector<Evidence> compare(Comparison comparison, const EvidenceFolder& folder);

}  // namespace assay
