#include "measure/bench_dataset.h"

#include <spdlog/spdlog.h>

#include <fmt/ranges.h>

#include <iterator>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/json_lines.h"
#include "measure/engine_load.h"

namespace assay {
namespace {

/// Keys that ask for other work than a text prompt does, and why that is not measured.
constexpr std::pair<const char*, const char*> kRefusedKeys[] = {
    {"media_paths", "no model here takes images or video; use a dataset of texts"},
    {"lora_request", "LoRA adapters are not loaded; merge it into the model, and remove this key"},
    {"turns", "a request here has one turn; give each its own line, with the history as `prompt`"},
};

std::vector<Token> read_prompt(const Field& line, const Tokenizer& tokenizer, int vocabulary) {
  for (const char* key : {"input_ids", "logits"}) {  // The second is the first's former name.
    const Field ids = line[key];
    if (ids.is_null()) continue;
    std::vector<Token> prompt;
    for (const Field& id : ids.items()) prompt.push_back(id.integer(0, vocabulary - 1));
    if (prompt.empty()) ids.reject("is empty; a prompt needs at least one token");
    return prompt;
  }
  if (line["prompt"].is_null()) line.reject("has neither `input_ids` nor `prompt`; give one");
  return tokenizer.encode(line["prompt"].text(), AddSpecialTokens::kYes);
}

Request read_request(const Field& line, const Tokenizer& tokenizer, const Model::Limits& limits) {
  for (const auto& [key, reason] : kRefusedKeys) {
    if (!line[key].json().empty()) line[key].reject(reason);
  }
  std::vector<Token> prompt = read_prompt(line, tokenizer, limits.vocabulary);
  Request request = fixed_request(std::move(prompt), line["output_tokens"].integer(1));
  validate(request, limits, "output_tokens");
  return request;
}

}  // namespace

std::vector<Request> read_bench_dataset(const std::filesystem::path& path,
                                        const Tokenizer& tokenizer, const Model::Limits& limits,
                                        std::size_t most) {
  std::vector<Request> requests;
  std::size_t lines = 0;
  read_json_lines(path, [&](const Field& line) {
    if (most == 0 || lines++ < most) requests.push_back(read_request(line, tokenizer, limits));
  });
  if (requests.empty()) {
    refuse("{}: has no requests; `assay bench prepare-dataset` writes some", path.string());
  }
  if (requests.size() < most) {
    spdlog::warn("{} has {} of the {} requests asked for", path.string(), requests.size(), most);
  }
  return requests;
}

std::string bench_dataset_text(std::span<const Request> requests) {
  std::string text;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    fmt::format_to(std::back_inserter(text),
                   "{{\"task_id\":{},\"input_ids\":[{}],\"output_tokens\":{}}}\n", i,
                   fmt::join(requests[i].prompt, ","), *requests[i].max_new_tokens);
  }
  return text;
}

}  // namespace assay
