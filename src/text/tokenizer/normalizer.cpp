#include "text/tokenizer/normalizer.h"

#include "text/tokenizer/steps.h"
#include "text/tokenizer/unicode.h"

namespace assay::tokenizing {

Rewrite read_replace(const Field& step) {
  const Field literal = step["pattern"]["String"];
  if (literal.is_null()) step["pattern"].unsupported("a String pattern");
  return [from = literal.nonempty_text(), to = step["content"].text()](std::string_view text) {
    return replace_all(text, from, to);
  };
}

Normalizer::Normalizer(const Field& stage) {
  for (const Field& step : steps_of(stage, "normalizers")) {
    const std::string type = step["type"].text();
    if (type == "NFC") {
      steps_.emplace_back(to_nfc);
    } else if (type == "Replace") {
      steps_.push_back(read_replace(step));
    } else if (type == "Prepend") {
      steps_.emplace_back([prefix = step["prepend"].text()](std::string_view text) {
        return text.empty() ? std::string() : prefix + std::string(text);
      });
    } else {
      step["type"].unsupported("NFC, Prepend and Replace");
    }
  }
}

std::string Normalizer::apply(std::string_view text) const {
  std::string normalized(text);
  for (const Rewrite& step : steps_) normalized = step(normalized);
  return normalized;
}

}  // namespace assay::tokenizing
