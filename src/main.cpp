#include <array>

#include "cli/commands.h"

int main(int argc, char** argv) {
  using namespace assay::cli;
  const std::array<CommandEntry, 5> commands{{
      {"methods", "List the quantization methods that this build runs", methods_command()},
      {"check", "Print what a model would become, or why it cannot run", check_command()},
      {"generate", "Continue a prompt", generate_command()},
      {"chat", "Talk with a model in the terminal", chat_command()},
      {"serve", "Serve a model over OpenAI's HTTP API", serve_command()},
  }};
  return run_program("assay", "Quantizes and serves Hugging Face language models.", commands, argc,
                     argv);
}
