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

  /// That the record is of the model in this folder, or with this hub name.
  void check_weights(const std::string& model_dir);

  /// That the quality part of its trial gives the same bits again. It runs, on the record's
  /// instruction set, only if there is no flaw so far; `model_dir` must have been checked.
  void replay(const std::string& model_dir, const std::optional<std::string>& baseline_dir,
              int threads);

  const Flaws& flaws() const { return flaws_; }

  /// Whole if there are no flaws.
  const Evidence& evidence() const { return evidence_; }

 private:
  Audit(Json record, std::filesystem::path folder, bool must_be_baseline);

  /// Whether the value there fits the schema, with all that it holds.
  bool sound(std::string_view pointer) const;
  void add(const Flaws& more);
  bool load_logs();
  bool parse_logs();
  bool load_baseline();

  std::filesystem::path folder_;
  Evidence evidence_;
  std::optional<Evidence> baseline_;
  Flaws misshapen_;
  Flaws flaws_;
};

}  // namespace assay
