#include "cli/generation.h"

#include <cstdio>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "engine/blocking.h"
#include "text/utf8.h"

namespace assay::cli {

void GenerationFlags::declare(Flags& flags) {
  flags.bounded("max_new_tokens", max_new_tokens_, 1, Flags::kAny,
                "Default: until the model stops or the context is full");
  flags.optional("temperature", temperature_, "0 is greedy");
  flags.bounded("top_k", top_k_, 0, Flags::kAny, "Sample among this many tokens; 0 is all");
  flags.optional("top_p", top_p_, "Sample among the tokens that make up this much probability");
  flags.optional("min_p", min_p_,
                 "Drop tokens below this share of the likeliest one's probability");
  flags.optional("repetition_penalty", repetition_penalty_, "1 is none");
  flags.optional("presence_penalty", presence_penalty_, "0 is none");
  flags.optional("frequency_penalty", frequency_penalty_, "0 is none");
  flags.optional("seed", seed_, "Sample, repeatably");
  flags.repeated("stop", stop_, "End before this string; may be given several times");
  flags.toggle("ignore_eos", ignore_eos_, "Go on past the end-of-sequence token");
}

Request GenerationFlags::request(std::vector<Token> prompt, const Preflight& preflight) const {
  Sampling sampling = default_sampling(preflight.generation);
  const bool sampled =
      preflight.generation.do_sample.value_or(false) || top_k_ || top_p_ || min_p_ || seed_;
  sampling.temperature =
      temperature_.value_or(sampled ? preflight.generation.temperature.value_or(1) : 0);
  sampling.top_k = top_k_.value_or(sampling.top_k);
  sampling.top_p = top_p_.value_or(sampling.top_p);
  sampling.min_p = min_p_.value_or(sampling.min_p);
  sampling.repetition_penalty = repetition_penalty_.value_or(sampling.repetition_penalty);
  sampling.presence_penalty = presence_penalty_.value_or(sampling.presence_penalty);
  sampling.frequency_penalty = frequency_penalty_.value_or(sampling.frequency_penalty);
  sampling.seed = seed_.value_or(sampling.seed);
  Request request{.prompt = std::move(prompt),
                  .sampling = sampling,
                  .max_new_tokens = max_new_tokens_,
                  .ignore_eos = ignore_eos_,
                  .stop = stop_};
  validate(request, preflight.plan.limits(), "--max_new_tokens");
  return request;
}

Conversation::Conversation(const Preflight& preflight)
    : tokenizer_(preflight.tokenizer), template_(preflight.chat_template.value()) {}

void Conversation::add(std::string role, std::string content) {
  if (const std::size_t valid = valid_utf8_size(content); valid < content.size()) {
    refuse("the {} message is not valid UTF-8 at byte {}; convert it to UTF-8", role, valid);
  }
  messages_.push_back({std::move(role), std::move(content)});
}

std::vector<Token> Conversation::prompt() const {
  Json messages = Json::array();
  for (const auto& [role, content] : messages_)
    messages.push_back({{"role", role}, {"content", content}});
  return tokenizer_.encode(
      template_.render(messages, /*add_generation_prompt=*/true, Json::object()),
      AddSpecialTokens::kNo);
}

Update generate(Engine& engine, Request request, Echo echo) {
  Update result = run_to_end(engine, std::move(request), [&](const Update& update) {
    if (echo == Echo::kNo) return;
    fmt::print("{}{}", update.text, update.finish ? "\n" : "");
    if (std::fflush(stdout) != 0) fail("cannot write to standard output");
  });
  if (result.finish == Finish::kFailed) fail("{}", result.error);
  return result;
}

}  // namespace assay::cli
