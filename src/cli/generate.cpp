#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/generation.h"
#include "cli/model_flags.h"

namespace assay::cli {
namespace {

void print_json(const Request& request, const Update& result) {
  Json report{{"text", result.text},
              {"finish_reason", result.finish == Finish::kStop ? "stop" : "length"},
              {"prompt_token_ids", request.prompt}};
  for (const ScoredToken& token : result.tokens) {
    report["token_ids"].push_back(token.token);
    report["logprobs"].push_back(token.logprob);
  }
  fmt::print("{}\n", report.dump());
}

class Generate final : public Command {
 public:
  void declare(Flags& flags) override {
    model_.declare(flags);
    speculation_.declare(flags);
    flags.required("prompt", prompt_, "The text to continue");
    flags.toggle("chat", chat_, "Send the prompt as a user's message, through the chat template");
    generation_.declare(flags);
    flags.toggle("json", json_, "Print the text, token ids and log-probabilities as JSON");
  }

  void run() override {
    const Preflight preflight = model_.preflight(chat_ ? ChatUse::kRequired : ChatUse::kUnused);
    Request request = generation_.request(encode_prompt(preflight), preflight);
    request.continues_text = !chat_;
    if (json_) request.logprobs = 0;
    const auto deployment = model_.deploy(preflight, {.speculate = speculation_.enabled()});
    const Update result = generate(deployment->engine(), request, json_ ? Echo::kNo : Echo::kYes);
    if (json_) print_json(request, result);
  }

 private:
  std::vector<Token> encode_prompt(const Preflight& preflight) const {
    if (!chat_) return preflight.tokenizer.encode(prompt_, AddSpecialTokens::kYes);
    Conversation conversation(preflight);
    conversation.add("user", prompt_);
    return conversation.prompt();
  }

  ModelFlags model_;
  SpeculationFlag speculation_;
  GenerationFlags generation_;
  std::string prompt_;
  bool chat_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> generate_command() { return std::make_unique<Generate>(); }

}  // namespace assay::cli
