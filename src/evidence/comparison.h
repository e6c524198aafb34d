#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "evidence/evidence_folder.h"

namespace assay {

/// A model that is ready to be measured.
struct Entrant {
  std::string name;  ///< Made fit for a file's name, and unique, it becomes the record's `profile`.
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

/// Measures what the folder does not hold yet, judges every candidate, and writes the records and
/// the reports. Returns the evidence, the baseline's first.
std::vector<Evidence> compare(Comparison comparison, const EvidenceFolder& folder);

}  // namespace assay
