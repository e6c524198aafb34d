// usage: tokenizer_probe FOLDER < REQUESTS
// Reads {"texts": [...], "sequences": [[id, ...], ...]}, and prints the ids of each text and the
// text of each sequence, both with and without special tokens.

#include <iostream>
#include <iterator>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "text/detokenizer.h"
#include "text/tokenizer.h"

namespace assay {
namespace {

Json answer(const Tokenizer& tokenizer, const Json& requests) {
  Json encoded = Json::array();
  for (const Json& request : requests.at("texts")) {
    const auto text = request.get<std::string>();
    encoded.push_back(Json::array({tokenizer.encode(text, AddSpecialTokens::kYes),
                                   tokenizer.encode(text, AddSpecialTokens::kNo)}));
  }
  Json decoded = Json::array();
  for (const Json& request : requests.at("sequences")) {
    const auto tokens = request.get<std::vector<Token>>();
    decoded.push_back(Json::array({decode(tokenizer, tokens, SpecialTokens::kKeep),
                                   decode(tokenizer, tokens, SpecialTokens::kSkip)}));
  }
  return {{"size", tokenizer.size()},
          {"eos", tokenizer.eos() ? Json(*tokenizer.eos()) : Json()},
          {"encoded", encoded},
          {"decoded", decoded}};
}

}  // namespace
}  // namespace assay

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: tokenizer_probe FOLDER < REQUESTS");
  const std::string requests(std::istreambuf_iterator<char>(std::cin), {});
  std::cout << assay::answer(assay::Tokenizer::load(argv[1]),
                             assay::parse_json(requests, "requests"));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
