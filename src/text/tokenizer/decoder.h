#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/field.h"
#include "text/tokenizer/normalizer.h"

namespace assay::tokenizing {

/// Turns a token's spelling back into bytes. Only decoders that treat each token by itself are
/// accepted, so that text can be streamed.
class Decoder {
 public:
  explicit Decoder(const Field& stage);

  std::string bytes_of(std::string_view spelling) const;

  bool byte_fallback() const { return byte_fallback_; }

  /// How many spaces to drop from the start of a whole text.
  int stripped_spaces() const { return stripped_spaces_; }

 private:
  std::vector<Rewrite> replacements_;
  bool byte_level_ = false;
  bool byte_fallback_ = false;
  int stripped_spaces_ = 0;
};

}  // namespace assay::tokenizing
