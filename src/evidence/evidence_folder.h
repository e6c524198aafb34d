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
  /// Creates the folder, and refuses one that another comparison is writing to. With `overwrite`,
  /// the comparison starts afresh; without it, whatever it would lose is refused.
  EvidenceFolder(std::filesystem::path path, bool overwrite);

  static std::string record_name(const std::string& profile) { return profile + ".evidence.json"; }

  /// The finished evidence for `setup`, if there is any.
  std::optional<Evidence> find(const std::string& profile, const Json& setup) const;

  /// Reports go before any record changes, so that an interruption leaves none that is out of date.
  void remove_reports() const;

  /// With their logs, for a new baseline: they depend on the old one.
  void remove_records() const;

  /// Lists the logs in the record, gives it its `run_id`, and writes all that has changed.
  void save(Evidence& evidence) const;

  /// Ends the text with its own hash, by which a later run knows that nobody has edited it.
  void save_report(const char* name, const std::string& text) const;

 private:
  std::vector<std::filesystem::path> records() const;
  void require_absent(const std::filesystem::path& path) const;
  void write(const std::string& name, std::string_view text) const;

  std::filesystem::path path_;
  bool overwrite_;
  std::shared_ptr<void> lock_;
};

}  // namespace assay
