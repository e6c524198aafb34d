#include "engine/output.h"

#include <algorithm>
#include <utility>

namespace assay {

Output::Output(const Request& request, const Tokenizer& tokenizer,
               std::span<const Token> eos_tokens)
    : detokenizer_(tokenizer,
                   request.skip_special_tokens ? SpecialTokens::kSkip : SpecialTokens::kKeep,
                   request.continues_text),
      stop_matcher_(request.stop),
      stop_tokens_(request.stop_tokens),
      tokens_left_(*request.max_new_tokens) {
  if (!request.ignore_eos) {
    stop_tokens_.insert(stop_tokens_.end(), eos_tokens.begin(), eos_tokens.end());
  }
  std::ranges::sort(stop_tokens_);
}

void Output::add_prompt_score(ScoredToken score) {
  update_.prompt_scores.push_back(std::move(score));
}

void Output::add_token(ScoredToken token) {
  if (tokens_left_ == 0) return end(Finish::kLength);
  const Token id = update_.tokens.emplace_back(std::move(token)).token;
  if (std::ranges::binary_search(stop_tokens_, id)) return end(Finish::kStop);
  update_.text += stop_matcher_.push(detokenizer_.push(id));
  if (stop_matcher_.stopped()) {
    update_.finish = Finish::kStop;
  } else if (--tokens_left_ == 0) {
    end(Finish::kLength);
  }
}

void Output::end(Finish finish, std::string error) {
  update_.text += stop_matcher_.push(detokenizer_.finish());
  update_.text += stop_matcher_.finish();
  if (finish == Finish::kCancelled || finish == Finish::kFailed) update_.prompt_scores.clear();
  update_.finish = finish;
  update_.error = std::move(error);
}

Update Output::take_update() { return std::exchange(update_, {}); }

}  // namespace assay
