#include "evidence/evidence_folder.h"

#include <dirent.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/hash.h"
#include "base/mapped_file.h"
#include "base/whole_file.h"
#include "evidence/audit.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

constexpr const char* kWayOut = "choose another --output, or replace it with --overwrite";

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
}

std::optional<Evidence> EvidenceFolder::find(const std::string& profile, const Json& setup) const {
  const fs::path file = path_ / record_name(profile);
  if (!is_present(file)) return {};
  try {
    const auto refuse_first = [&](const Flaws& flaws, std::string_view what) {
      if (flaws.empty()) return;
      refuse("{} {}: {} {}", file.string(), what, flaws.front().pointer, flaws.front().message);
    };
    const Json record = read_record(file);
    refuse_first(differences(setup, record, "now"), "is from another comparison");
    const Audit audit(record, path_);
    refuse_first(audit.flaws(), "is not valid");
    return audit.evidence();
  } catch (const InputError& error) {
    if (!overwrite_) refuse("{}; {}", error.what(), kWayOut);
    spdlog::info("{}; it will be replaced", error.what());
    return {};
  }
}

std::vector<fs::path> EvidenceFolder::outputs() const {
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    const std::string name = entry.path().filename();
    Faults unreadable;
    bool is_record = false;
    if (name.ends_with(record_name(""))) {
      unreadable.attempt([&] { is_record = is_assay_record(read_record(entry)); });
    }
    if (is_record || name == kReportPage || name == kReportTable) found.push_back(entry);
  }
  return found;
}

void EvidenceFolder::require_unused() const {
  if (const std::vector<fs::path> found = outputs(); !found.empty() && !overwrite_) {
    refuse("{} is not from this comparison; {}", found.front().string(), kWayOut);
  }
}

void EvidenceFolder::clear() const {
  for (const fs::path& file : outputs()) {
    remove(file);
    if (file.extension() != ".json") continue;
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

void EvidenceFolder::write(const std::string& name, std::string_view text) const {
  const fs::path file = path_ / name;
  if (!is_regular_file(file) || file_sha256(file) != sha256(text)) write_whole_file(file, text);
}

}  // namespace assay
