#include "cli/text_flags.h"

#include <algorithm>

namespace assay::cli {

void TextFlags::declare(Flags& flags, const std::string& dataset_default,
                        const std::string& max_tokens_default) {
  constexpr int kMost = 1 << 30;
  flags.optional("dataset", dataset, "The text to score: a text file, or JSONL" + dataset_default);
  flags.bounded("max_tokens", max_tokens, 1, kMost,
                "Score at most this many tokens" + max_tokens_default);
  flags.bounded("window", window, 8, kMost,
                fmt::format("Cut the dataset into passages of this many tokens (default: {})",
                            Windows().tokens));
  flags.bounded("skip_tokens", skip_tokens, 0, kMost,
                "Leave this many predictions unscored at the start of each (default: 0)");
}

Windows TextFlags::windows(const Preflight& model) const {
  const int context = model.plan.limits().context_length();
  const Windows chosen{window.value_or(std::min(Windows().tokens, context)),
                       skip_tokens.value_or(0)};
  if (chosen.tokens > context) {
    refuse("--window: {} is more than the context length; choose at most {}", *window, context);
  }
  if (chosen.skipped > chosen.tokens - 2) {
    refuse("--skip_tokens: {} leaves nothing of a window of {} to score; choose at most {}",
           chosen.skipped, chosen.tokens, chosen.tokens - 2);
  }
  return chosen;
}

std::vector<Passage> TextFlags::read(const Preflight& model) const {
  if (dataset) return read_passages(*dataset, model, windows(model), max_tokens);
  if (window || skip_tokens) {
    refuse("--window and --skip_tokens cut up a dataset; give --dataset, or leave them out");
  }
  return {};
}

}  // namespace assay::cli
