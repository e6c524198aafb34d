#include "base/hash.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/mapped_file.h"

namespace assay {
namespace {

void check(int status) {
  if (status != 1) fail("OpenSSL cannot compute a digest");
}

}  // namespace

Hasher::Hasher(Algorithm algorithm) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_) throw std::bad_alloc();
  check(EVP_DigestInit(context_.get(), algorithm == Algorithm::kSha1 ? EVP_sha1() : EVP_sha256()));
}

void Hasher::update(std::string_view bytes) {
  check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
}

std::string Hasher::finish() && {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  check(EVP_DigestFinal(context_.get(), digest.data(), &size));
  return fmt::format("{:02x}", fmt::join(std::span(digest).first(size), ""));
}

std::string sha256(std::string_view bytes) {
  Hasher hasher(Hasher::Algorithm::kSha256);
  hasher.update(bytes);
  return std::move(hasher).finish();
}

std::string file_sha256(const std::filesystem::path& path) {
  constexpr std::size_t kPiece = std::size_t{8} << 20;
  const MappedFile file(path);
  Hasher hasher(Hasher::Algorithm::kSha256);
  for (std::span<const std::byte> rest = file.bytes(); !rest.empty();) {
    const std::span<const std::byte> piece = rest.first(std::min(kPiece, rest.size()));
    hasher.update({reinterpret_cast<const char*>(piece.data()), piece.size()});
    MappedFile::release(piece);
    rest = rest.subspan(piece.size());
  }
  return std::move(hasher).finish();
}

}  // namespace assay
