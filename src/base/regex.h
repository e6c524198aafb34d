#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/field.h"

struct pcre2_real_code_8;

namespace assay {

/// A PCRE2 pattern from a file, whose matching takes bounded time. Safe to share between threads.
class Regex {
 public:
  enum class Mode {
    kSearch,  ///< Anywhere in a long text of many lines.
    kPrefix,  ///< At the start of a name, as Python's re.match.
  };
  struct Match {
    std::size_t begin;
    std::size_t end;
  };

  /// Bad syntax is blamed on `origin`. A search that passes the bound is refused with `failure`.
  Regex(std::string_view pattern, Mode mode, const Field& origin, std::string failure);

  bool can_match_nothing() const;

  /// The first match at or after `from`. `text` is valid UTF-8.
  std::optional<Match> find(std::string_view text, std::size_t from = 0) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
  std::size_t base_steps_;
  std::string failure_;
};

}  // namespace assay
