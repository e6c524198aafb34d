#include "evidence/evidence_folder.h"

#include <dirent.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/hash.h"
#include "base/mapped_file.h"
#include "base/spelling.h"
#include "base/whole_file.h"
#include "evidence/audit.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

constexpr const char* kWayOut = "choose another --output, or start afresh with --overwrite";

std::string seal_of(std::string_view text) { return fmt::format("\n<!-- {} -->\n", sha256(text)); }

bool is_sealed(std::string_view report) {
  const std::string_view text = report.substr(0, report.rfind("\n<!-- "));
  return report.substr(text.size()) == seal_of(text);
}

fs::path log_path(const std::string& profile, const std::string& name) {
  const bool shared = std::ranges::count(kWorkloadLogs, name) > 0;
  return fs::path("logs") / (shared ? kWorkloadFolder : profile) / (name + ".jsonl");
}

}  // namespace

EvidenceFolder::EvidenceFolder(fs::path path, bool overwrite)
    : path_(std::move(path)), overwrite_(overwrite) {
  if (path_.empty()) refuse("--output: is empty; name a folder");
  require_writable(path_ / kReportPage);
  create_directories(path_);
  DIR* const folder = opendir(path_.c_str());
  if (folder == nullptr) refuse("--output: cannot read the folder {}", path_.string());
  lock_ = std::shared_ptr<DIR>(folder, closedir);
  // Any other error is a file system without locks.
  if (flock(dirfd(folder), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    refuse("--output: another comparison is writing to {}; wait, or choose another",
           path_.string());
  }
  for (const char* name : {kReportPage, kReportTable}) {
    if (overwrite_ || !is_present(path_ / name) || is_sealed(MappedFile(path_ / name).text()))
      continue;
    refuse("{} is not as assay wrote it; move it away, {}", (path_ / name).string(), kWayOut);
  }
}

std::optional<Evidence> EvidenceFolder::find(const std::string& profile, const Json& setup) const {
  if (overwrite_) return {};
  const fs::path file = path_ / record_name(profile);
  const fs::path logs = path_ / log_path(profile, "plan").parent_path();
  if (!is_present(file)) {
    require_absent(logs);
    if (profile != kBaselineProfile) return {};
    require_absent(path_ / log_path(profile, "passages").parent_path());
    for (const fs::path& record : records()) require_absent(record);
    return {};
  }
  try {
    const auto refuse_first = [&](const Flaws& flaws, std::string_view what) {
      if (flaws.empty()) return;
      refuse("{} {}: {} {}", file.string(), what, printable(flaws.front().pointer),
             flaws.front().message);
    };
    const Json record = read_record(file);
    refuse_first(differences(setup, record, "now"), "is from another comparison");
    const Audit audit(record, path_);
    refuse_first(audit.flaws(), "is not valid");
    return audit.evidence();
  } catch (const InputError& error) {
    if (profile == kBaselineProfile) refuse("{}; {}", error.what(), kWayOut);
    refuse("{}; remove it and {}, {}", error.what(), logs.string(), kWayOut);
  }
}

void EvidenceFolder::require_absent(const fs::path& path) const {
  if (!is_present(path)) return;
  refuse("{} belongs to no finished part of this comparison; remove it, {}", path.string(),
         kWayOut);
}

std::vector<fs::path> EvidenceFolder::records() const {
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    if (!entry.path().string().ends_with(record_name(""))) continue;
    Faults().attempt([&] {  // What cannot be read is not assay's.
      if (is_assay_record(read_record(entry))) found.push_back(entry);
    });
  }
  return found;
}

void EvidenceFolder::remove_reports() const {
  for (const char* name : {kReportPage, kReportTable}) remove(path_ / name);
}

void EvidenceFolder::remove_records() const {
  for (const fs::path& file : records()) {
    remove(file);
    const std::string profile = file.stem().stem();
    for (const char* name : kAllLogs) {
      const fs::path log = path_ / log_path(profile, name);
      remove(log);
      std::error_code not_empty;
      remove(log.parent_path(), not_empty);
    }
  }
}

void EvidenceFolder::save(Evidence& evidence) const {
  Json listed;
  for (const auto& [name, text] : evidence.logs) {
    const fs::path path = log_path(evidence.profile(), name);
    listed[name] = {{"path", path.string()}, {"size", text.size()}, {"sha256", sha256(text)}};
    write(path, text);
  }
  Json& record = evidence.record;
  record["raw_logs"] = std::move(listed);
  record["run_id"] = compute_run_id(record);
  write(record_name(evidence.profile()), json_text(record, 2) + '\n');
}

void EvidenceFolder::save_report(const char* name, const std::string& text) const {
  write(name, text + seal_of(text));
}

void EvidenceFolder::write(const std::string& name, std::string_view text) const {
  const fs::path file = path_ / name;
  if (!is_regular_file(file) || file_sha256(file) != sha256(text)) write_whole_file(file, text);
}

}  // namespace assay
