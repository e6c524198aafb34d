#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "base/field.h"

struct pcre2_real_code_8;

namespace assay::tokenizing {

/// A pattern written for Oniguruma, as those in tokenizer.json are, and run by PCRE2. Syntax that
/// the two read differently is translated or refused. Safe to share between threads.
class Regex {
 public:
  /// A refusal points at `origin`.
  Regex(std::string_view pattern, const Field& origin);

  struct Match {
    std::size_t begin;
    std::size_t end;
  };

  /// The first match at or after `from`, which is never empty. `text` is valid UTF-8.
  std::optional<Match> find(std::string_view text, std::size_t from) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace assay::tokenizing
