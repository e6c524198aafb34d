#include "engine/preflight.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/mapped_file.h"

namespace assay {
namespace {

/// Some models have a spare special token, such as for padding, that they never learnt.
void check_vocabulary(const Tokenizer& tokenizer, int vocabulary, Findings& findings) {
  if (tokenizer.size() <= vocabulary) return;
  const std::string sizes =
      fmt::format("tokenizer.json has {} tokens, but vocab_size in config.json is {}",
                  tokenizer.size(), vocabulary);
  for (Token token = vocabulary; token < tokenizer.size(); ++token) {
    if (tokenizer.is_special(token)) continue;
    return findings.faults.add("{}: {}; take both from the same model", kModelFlag, sizes);
  }
  findings.note("{}: a prompt that spells out one of the extra special tokens is refused", sizes);
}

std::optional<ChatTemplate> read_chat_template(const std::filesystem::path& folder, ChatUse chat,
                                               Findings& findings) {
  std::optional<ChatTemplate> found = ChatTemplate::load(folder);
  if (chat == ChatUse::kOptional) return found;
  if (!found && chat == ChatUse::kRequired) {
    refuse("{} has no chat template; use an instruction-tuned model, or `generate` without --chat",
           folder.string());
  }
  if (!found) {
    findings.note("the model has no chat template, so it continues text but does not chat");
    return found;
  }
  // No fault, since a template may insist on more, such as a system message.
  Faults trial;
  const Json messages = Json::array({{{"role", "user"}, {"content", "Hello"}}});
  if (!trial.attempt([&] { found->render(messages, true, Json::object()); })) {
    findings.note("the chat template refuses a lone user message: {}", trial.messages().front());
  }
  return found;
}

}  // namespace

Inspection::Inspection(const ModelOptions& options, Purpose purpose, ChatUse chat,
                       Findings& findings)
    : draft(draft_plan(options, purpose, findings)) {
  if (draft.folder) {
    const std::filesystem::path& folder = *draft.folder;
    findings.faults.attempt(kModelFlag, [&] { generation = read_generation_config(folder); });
    if (draft.has_weights || is_present(folder / "tokenizer.json")) {
      findings.faults.attempt(kModelFlag, [&] { tokenizer = Tokenizer::load(folder); });
      if (chat != ChatUse::kUnused) {
        findings.faults.attempt(
            kModelFlag, [&] { chat_template = read_chat_template(folder, chat, findings); });
      }
    }
  }
  if (tokenizer && draft.plan) {
    check_vocabulary(*tokenizer, draft.plan->limits().vocabulary, findings);
  }
  if (options.model_dir && !tokenizer) {
    findings.unchecked.emplace_back("the tokenizer and chat template: tokenizer.json was not read");
  }
}

Preflight preflight(const ModelOptions& options, ChatUse chat) {
  Findings findings;
  Inspection found(options, Purpose::kRun, chat, findings);
  findings.faults.refuse_if_any();
  return {std::move(found.draft.plan).value(), std::move(found.tokenizer).value(),
          std::move(found.generation),         std::move(found.chat_template),
          std::move(findings.notes),           std::move(found.draft.settings.language)};
}

}  // namespace assay
