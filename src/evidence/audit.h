#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "evidence/record.h"

namespace assay {

inline constexpr std::size_t kMaxRecordBytes = std::size_t{16} << 20;

/// Refuses a file that is too large, or not JSON.
Json read_record(const std::filesystem::path& file);

/// Checks a record under assay's contract against its schema, its logs and its baseline. Each check
/// runs if what it reads is sound, so that one flaw hides few others.
class Audit {
 public:
  /// Paths in the record start from `folder`.
  Audit(Json record, std::filesystem::path folder)
      : Audit(std::move(record), std::move(folder), false) {}

  const Flaws& flaws() const { return flaws_; }

  /// Whether the value there fits the schema, with all that it holds.
  bool sound(std::string_view pointer) const;

  // These are whole if there are no flaws.
  const Evidence& evidence() const { return evidence_; }
  const std::optional<Evidence>& baseline() const { return baseline_; }

 private:
  Audit(Json record, std::filesystem::path folder, bool must_be_baseline);

  void add(const Flaws& more);
  bool load_logs();
  bool parse_logs();
  bool load_baseline();
  bool shares_workload();

  Evidence evidence_;
  std::optional<Evidence> baseline_;
  Flaws misshapen_;
  Flaws flaws_;
};

/// The flaws of a baseline's record, as flaws of a record that names it.
Flaws in_baseline(Flaws flaws);

}  // namespace assay
