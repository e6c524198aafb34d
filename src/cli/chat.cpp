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
    flags.value("system", system_, "A system message to start with");
    generation_.declare(flags);
  }

  void run() override {
    const Preflight preflight = model_.preflight();
    Conversation conversation(preflight);
    if (system_) conversation.add("system", *system_);
    generation_.request({0}, preflight);  // Refuses bad flags before the first message.
    const auto deployment = model_.deploy(preflight);
    Engine& engine = deployment->engine();
    if (interactive_) std::cerr << "Each line is a message. Ctrl-D ends the chat.\n";

    while (std::optional<std::string> message = read_message()) {
      conversation.add("user", *std::move(message));
      try {
        Request request = generation_.request(conversation.prompt(), preflight);
        request.continues_text = false;
        conversation.add("assistant", generate(engine, std::move(request), Echo::kYes).text);
      } catch (const InputError& error) {
        // A person can try another message; a script must not miss that one went unanswered.
        if (!interactive_) throw;
        conversation.take_back();
        std::cerr << "error: " << error.what() << '\n';
      }
    }
  }

 private:
  std::optional<std::string> read_message() const {
    for (std::string line;;) {
      if (interactive_) std::cerr << "> ";
      if (!std::getline(std::cin, line)) return {};
      line.erase(0, line.size() - without_byte_order_mark(line).size());
      if (line.ends_with('\r')) line.pop_back();
      if (!line.empty()) return line;
    }
  }

  ModelFlags model_;
  GenerationFlags generation_;
  std::optional<std::string> system_;
  const bool interactive_ = isatty(STDIN_FILENO) != 0;
};

}  // namespace

std::unique_ptr<Command> chat_command() { return std::make_unique<Chat>(); }

}  // namespace assay::cli
