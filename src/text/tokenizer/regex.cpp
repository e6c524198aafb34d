#include "text/tokenizer/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <string>

#include "base/error.h"

namespace assay::tokenizing {
namespace {

std::string error_text(int error) {
  std::array<char, 256> text{};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(text.data()), text.size());
  return text.data();
}

/// The construct at the start of `rest`: an escape, a counted repeat, the opening of a group, or
/// one byte. Empty if the two libraries may read it differently.
std::string_view portable_construct(std::string_view rest, bool in_class) {
  const auto through = [&](char close) { return rest.substr(0, rest.find(close) + 1); };
  if (rest.starts_with("\\p{") || rest.starts_with("\\P{")) {
    // General categories, but no scripts: PCRE2 takes \p{Han} to include shared punctuation.
    const std::string_view property = through('}');
    const bool category = property.size() <= 6 && std::string_view("LMNPSZC").find(
                                                      rest.substr(3, 1)) != std::string_view::npos;
    return category ? property : "";
  }
  if (rest.starts_with("\\x{")) return through('}');
  if (rest.starts_with('\\') && rest.size() > 1) {
    const unsigned char escaped = rest[1];
    const bool literal = escaped < 0x80 && std::isalnum(escaped) == 0;
    const bool known = std::string_view("sSdDtnrf").find(escaped) != std::string_view::npos;
    return literal || known ? rest.substr(0, 2) : "";
  }
  if (in_class) return rest.starts_with('[') || rest.starts_with("&&") ? "" : rest.substr(0, 1);
  if (rest.starts_with("(?") || rest.starts_with("(*")) {
    for (const std::string_view group : {"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"}) {
      if (rest.starts_with(group)) return group;
    }
    return "";
  }
  if (rest.starts_with('{')) {
    // To Oniguruma a following + or ? is a second repeat, and to PCRE2 a kind of the first.
    const std::string_view repeat = through('}');
    return rest.find_first_of("+?", repeat.size()) == repeat.size() ? "" : repeat;
  }
  return rest.starts_with("[]") || rest.starts_with("[^]") ? "" : rest.substr(0, 1);
}

std::string translate(std::string_view pattern, const Field& origin) {
  std::string translated;
  bool in_class = false;
  while (!pattern.empty()) {
    const std::string_view construct = portable_construct(pattern, in_class);
    if (construct.empty()) {
      origin.reject(
          fmt::format("the regular expression syntax at '{:.12}' is not supported", pattern));
    }
    pattern.remove_prefix(construct.size());
    if (construct == "[" || construct == "]") in_class = construct == "[";
    // PCRE2's own \s also matches U+180E.
    translated += construct == "\\s"   ? "\\p{White_Space}"
                  : construct == "\\S" ? "\\P{White_Space}"
                                       : construct;
  }
  return translated;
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

Regex::Regex(std::string_view pattern, const Field& origin) {
  const std::string translated = translate(pattern, origin);
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                            PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NO_AUTO_CAPTURE, &error,
                            &offset, nullptr),
              pcre2_code_free);
  if (!code_) origin.reject("not a valid regular expression: " + error_text(error));

  std::uint32_t matches_empty = 0;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_MATCHEMPTY, &matches_empty);
  if (matches_empty != 0) origin.reject("a pattern that can match no text is not supported");

  // Where the system forbids generated code, pcre2_match interprets the pattern.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

std::optional<Regex::Match> Regex::find(std::string_view text, std::size_t from) const {
  thread_local const Workspace workspace;
  // The usual patterns step back over a run of white space a few times, however long it is.
  const std::size_t steps = 1'000'000 + 16 * text.size();
  pcre2_set_match_limit(workspace.context, std::min<std::size_t>(steps, UINT32_MAX));

  const int result =
      pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                  PCRE2_NO_UTF_CHECK, workspace.match, workspace.context);
  if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (result < 0) refuse("the tokenizer's pattern cannot split this text: {}", error_text(result));
  const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(workspace.match);
  return Match{offsets[0], offsets[1]};
}

}  // namespace assay::tokenizing
