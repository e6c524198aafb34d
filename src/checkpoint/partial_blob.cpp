#include "checkpoint/partial_blob.h"

#include <algorithm>
#include <fstream>
#include <utility>

#include "base/hash.h"

namespace assay {
namespace {

bool is_hex(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

bool matches(const std::filesystem::path& path, const BlobId& blob) {
  const bool git_blob = is_sha1(blob.hash);
  Hasher hasher(git_blob ? Hasher::Algorithm::kSha1 : Hasher::Algorithm::kSha256);
  if (git_blob) hasher.update("blob " + std::to_string(blob.size) + '\0');
  std::ifstream file(path, std::ios::binary);
  for (std::string piece(1 << 18, '\0'); file;) {
    file.read(piece.data(), std::ssize(piece));
    hasher.update(std::string_view(piece).substr(0, file.gcount()));
  }
  return std::move(hasher).finish() == blob.hash;
}

}  // namespace

bool is_sha1(std::string_view text) { return is_hex(text, 40); }
bool is_sha256(std::string_view text) { return is_hex(text, 64); }

PartialBlob::PartialBlob(const std::filesystem::path& destination, BlobId blob)
    : destination_(destination),
      blob_(std::move(blob)),
      file_(destination.string() + ".incomplete") {
  file_.require_room(blob_.size - std::min(blob_.size, size()));
}

bool PartialBlob::publish() {
  if (!matches(file_.path(), blob_)) {
    file_.clear();
    return false;
  }
  file_.publish_as(destination_);
  return true;
}

}  // namespace assay
