#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "evidence/record.h"

namespace assay {

inline constexpr const char* kBaselineProfile = "baseline";
inline constexpr const char* kWorkloadFolder = "workload";  ///< Beside the profiles', in logs/.
inline constexpr const char* kReportPage = "report.html";
inline constexpr const char* kReportTable = "report.md";

/// The output of one comparison. A record is written after its logs, so one that exists is whole.
class EvidenceFolder {
 public:
  /// Creates the folder, and refuses one that another comparison is writing to. Without
  /// `overwrite`, nothing that is in it will be lost.
  EvidenceFolder(std::filesystem::path path, bool overwrite);

  static std::string record_name(const std::string& profile) { return profile + ".evidence.json"; }

  /// The finished evidence for `setup`, if there is any. Other evidence, or any other file, in its
  /// place is refused, unless it may be overwritten.
  std::optional<Evidence> find(const std::string& profile, const Json& setup) const;

  /// For when there is no baseline to go on from: refuses records and reports that are in the
  /// folder, unless they may be overwritten.
  void require_unused() const;

  /// Removes every record, with its logs, and the reports, since all hang on the baseline.
  void clear() const;

  /// Lists the logs in the record, gives it its `run_id`, and writes all that has changed.
  void save(Evidence& evidence) const;

  void write(const std::string& name, std::string_view text) const;

 private:
  std::vector<std::filesystem::path> outputs() const;

  std::filesystem::path path_;
  bool overwrite_;
  std::shared_ptr<void> lock_;
};

}  // namespace assay
