// Reads a request from each line of standard input: {"folder", "messages", "add_generation_prompt",
// "variables"}. Answers each with a line: {"prompt"} or {"refusal"}.

#include <exception>
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>

#include "base/error.h"
#include "text/chat_template.h"

namespace {

assay::Json answer(const assay::Json& request) try {
  const auto chat = assay::ChatTemplate::load(request.at("folder").get<std::string>());
  return {
      {"prompt", chat.value().render(request.at("messages"), request.at("add_generation_prompt"),
                                     request.at("variables"))}};
} catch (const assay::InputError& error) {
  return {{"refusal", error.what()}};
}

}  // namespace

int main() try {
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << answer(assay::parse_json(line, "request")) << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
