#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace assay {

/// A cryptographic digest of bytes that arrive in pieces.
class Hasher {
 public:
  enum class Algorithm { kSha1, kSha256 };

  explicit Hasher(Algorithm algorithm);

  void update(std::string_view bytes);

  /// The digest in lower-case hexadecimal.
  std::string finish() &&;

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string sha256(std::string_view bytes);

/// Little of the file is resident at a time.
std::string file_sha256(const std::filesystem::path& path);

}  // namespace assay
