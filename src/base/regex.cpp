#include "base/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "base/error.h"

namespace assay {
namespace {

std::string error_text(int error) {
  std::array<char, 256> text{};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(text.data()), text.size());
  return text.data();
}

/// What a search writes to, one per thread.
struct Workspace {
  Workspace() = default;
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() {
    pcre2_match_data_free(match);
    pcre2_match_context_free(context);
  }

  pcre2_match_data* match = pcre2_match_data_create(1, nullptr);
  pcre2_match_context* context = pcre2_match_context_create(nullptr);
};

}  // namespace

Regex::Regex(std::string_view pattern, Mode mode, const Field& origin, std::string failure)
    : base_steps_(mode == Mode::kSearch ? 1'000'000 : 50'000), failure_(std::move(failure)) {
  const std::uint32_t options =
      mode == Mode::kSearch ? PCRE2_MULTILINE | PCRE2_NO_AUTO_CAPTURE : PCRE2_ANCHORED;
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                            PCRE2_UTF | PCRE2_UCP | options, &error, &offset, nullptr),
              pcre2_code_free);
  if (!code_) origin.reject("not a valid regular expression: " + error_text(error));

  // Where the system forbids generated code, pcre2_match interprets the pattern.
  if (mode == Mode::kSearch) pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

bool Regex::can_match_nothing() const {
  std::uint32_t matches_empty = 0;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_MATCHEMPTY, &matches_empty);
  return matches_empty != 0;
}

std::optional<Regex::Match> Regex::find(std::string_view text, std::size_t from) const {
  thread_local const Workspace workspace;
  // The usual patterns step back over a run of white space a few times, however long it is.
  const std::size_t steps = base_steps_ + 16 * text.size();
  pcre2_set_match_limit(workspace.context, std::min<std::size_t>(steps, UINT32_MAX));

  const int result =
      pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                  PCRE2_NO_UTF_CHECK, workspace.match, workspace.context);
  if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (result < 0) refuse("{}: {}", failure_, error_text(result));
  const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(workspace.match);
  return Match{offsets[0], offsets[1]};
}

}  // namespace assay
