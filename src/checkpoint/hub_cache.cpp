#include "checkpoint/hub_cache.h"

#include <spdlog/spdlog.h>

#include <fstream>

#include "base/error.h"
#include "base/field.h"
#include "checkpoint/cache_file.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

CacheFile take_lock(const fs::path& folder, const std::string& hash, std::string_view purpose) {
  for (;;) {
    CacheFile file(folder / (hash + ".lock"));
    if (!file.try_lock()) {
      spdlog::info("waiting for another process that is fetching {}", purpose);
      file.lock();
    }
    // Some versions of Python's filelock delete the file as they release it.
    if (!file.is_deleted()) return file;
  }
}

}  // namespace

HubCache::HubCache(const fs::path& root, std::string model) {
  if (const std::size_t slash = model.find('/'); slash != model.npos) model.replace(slash, 1, "--");
  folder_ = root / ("models--" + model);
  locks_ = root / ".locks" / folder_.filename();
}

std::optional<std::string> HubCache::main_commit() const {
  std::string commit;
  std::ifstream(folder_ / "refs/main") >> commit;
  return is_sha1(commit) ? std::optional(commit) : std::nullopt;
}

void HubCache::set_main_commit(const std::string& commit) const {
  const CacheFile held = take_lock(locks_, commit, commit);
  CacheFile ref(folder_ / (commit + ".incomplete"));
  ref.write(0, commit);
  ref.publish_as(folder_ / "refs/main");
}

fs::path HubCache::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

fs::path HubCache::absence_marker(const std::string& commit, const std::string& file) const {
  return folder_ / ".no_exist" / commit / file;
}

std::optional<bool> HubCache::is_on_hub(const std::string& commit, const std::string& file) const {
  if (exists(absence_marker(commit, file))) return false;
  try {
    const Field files = Field::read(folder_ / "trees" / (commit + ".json"))["files"];
    return files.is_null() ? std::nullopt : std::optional(!files[file].is_null());
  } catch (const InputError&) {
    return std::nullopt;  // Only snapshot_download writes the list, and only its owner can read it.
  }
}

void HubCache::record_absent(const std::string& commit, const std::string& file) const {
  // The marker only saves a request, so a read-only cache can do without it.
  const fs::path marker = absence_marker(commit, file);
  std::error_code ignored;
  create_directories(marker.parent_path(), ignored);
  const std::ofstream empty(marker);
}

void HubCache::add(const std::string& commit, const std::string& file, const BlobId& blob,
                   const std::function<void(PartialBlob&)>& download) const {
  const CacheFile held = take_lock(locks_, blob.hash, file);
  const fs::path contents = folder_ / "blobs" / blob.hash;
  if (std::error_code absent; file_size(contents, absent) != blob.size) {
    PartialBlob partial(contents, blob);
    download(partial);
  }
  remove(absence_marker(commit, file));
  const fs::path link = snapshot(commit) / file;
  if (exists(link)) return;
  create_directories(link.parent_path());
  remove(link);  // One that leads nowhere.
  create_symlink(contents.lexically_relative(link.parent_path()), link);
}

}  // namespace assay
