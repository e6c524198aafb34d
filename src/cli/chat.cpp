#include <unistd.h>

#include <iostream>

#include "base/error.h"
#include "base/mapped_file.h"
#include "cli/commands.h"
#include "cli/generation.h"
#include "cli/model_flags.h"

namespace assay::cli {
namespace {

class Chat final : public Command {
 public:
  void declare(Flags& flags) override {
    model_.declare(flags);
    speculation_.declare(flags);
    flags.optional("system", system_, "A system message to start with");
    generation_.declare(flags);
  }

  void run() override {
    const Preflight preflight = model_.preflight(ChatUse::kRequired);
    Conversation opening(preflight);
    if (system_) opening.add("system", *system_);
    generation_.request({0}, preflight);  // Refuses bad flags before the first message.
    const auto deployment = model_.deploy(preflight, {.speculate = speculation_.enabled()});
    prompt("Each line is a message. /clear forgets them; Ctrl-D ends the chat.\n");

    Conversation conversation = opening;
    while (const std::optional<std::string> message = read_message()) {
      try {
        conversation = *message == "/clear"
                           ? opening
                           : answer(conversation, *message, preflight, deployment->engine());
      } catch (const InputError& error) {
        // A person can try another message; a script must not miss that one went unanswered.
        if (!interactive_) refuse("line {}: {}", line_number_, error.what());
        std::cerr << "error: " << error.what()
                  << "\nEarlier messages count too; /clear forgets them.\n";
      }
    }
    prompt("\n");
  }

 private:
  Conversation answer(Conversation conversation, const std::string& message,
                      const Preflight& preflight, Engine& engine) const {
    conversation.add("user", message);
    Request request = generation_.request(conversation.prompt(), preflight);
    request.continues_text = false;
    conversation.add("assistant", generate(engine, std::move(request), Echo::kYes).text);
    return conversation;
  }

  void prompt(std::string_view text) const {
    if (interactive_) std::cerr << text;
  }

  std::optional<std::string> read_message() {
    for (std::string line;;) {
      prompt("> ");
      if (!std::getline(std::cin, line)) return {};
      ++line_number_;
      std::string_view message = without_byte_order_mark(line);
      if (message.ends_with('\r')) message.remove_suffix(1);
      if (message.find_first_not_of(" \t") != std::string_view::npos) return std::string(message);
    }
  }

  ModelFlags model_;
  SpeculationFlag speculation_;
  GenerationFlags generation_;
  std::optional<std::string> system_;
  int line_number_ = 0;
  const bool interactive_ = isatty(STDIN_FILENO) != 0;
};

}  // namespace

std::unique_ptr<Command> chat_command() { return std::make_unique<Chat>(); }

}  // namespace assay::cli
