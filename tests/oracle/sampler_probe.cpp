// Reads {"logits", "prompt", "draws", sampling parameters} from standard input, and prints how
// often each token is drawn first over that many seeds.

#include <exception>
#include <iostream>
#include <nlohmann/json.hpp>

#include "engine/sampler.h"

int main() try {
  const auto input = nlohmann::json::parse(std::cin);
  assay::Request request{.prompt = input.at("prompt"),
                         .sampling = {.temperature = input.at("temperature"),
                                      .top_k = input.at("top_k"),
                                      .top_p = input.at("top_p"),
                                      .min_p = input.at("min_p"),
                                      .repetition_penalty = input.at("repetition_penalty")}};
  const std::vector<float> logits = input.at("logits");
  assay::LogitScratch scratch(static_cast<int>(logits.size()));
  std::vector<int> counts(logits.size());
  for (int draws = input.at("draws"); draws > 0; --draws, ++request.sampling.seed) {
    std::vector<float> row = logits;
    ++counts[assay::Sampler(request).sample(row, scratch).value().token];
  }
  std::cout << nlohmann::json(counts);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
