#include "measure/gsm8k_server.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "measure/http_load.h"

namespace assay::gsm8k {
namespace {

bool remove_suffix(std::string& text, std::string_view suffix) {
  const bool found = text.ends_with(suffix);
  if (found) text.resize(text.size() - suffix.size());
  return found;
}

}  // namespace

RemoteModel::RemoteModel(const std::string& url, std::optional<std::string> name)
    : endpoint_{.url = url}, name_(std::move(name)) {
  const std::string shown = endpoint_.shown_url();
  endpoint_.add_api_key();
  std::string root = url.substr(0, url.find('?'));
  const std::string query = url.substr(root.size());
  remove_suffix(root, "/");

  if (root.ends_with("/generate")) {
    if (name_) refuse("--model_name: LightLLM's /generate takes none; leave it out");
    endpoint_.api = Endpoint::Api::kGenerate;
    endpoint_.url = root + query;
    return;
  }
  if (root.ends_with("/chat/completions")) {
    refuse("--url: {} applies a chat template, and the protocol has none; use /v1/completions",
           shown);
  }
  if (!remove_suffix(root, "/completions") && !root.ends_with("/v1")) root += "/v1";
  endpoint_.url = root + "/models" + query;
  if (!name_) name_ = first_listed_model(endpoint_).id;
  endpoint_.url = root + "/completions" + query;
}

// A server may take what is not stated from the model's generation_config.json, hence the penalty.
std::string RemoteModel::body(const Question& question, const Protocol& protocol) const {
  if (endpoint_.api == Endpoint::Api::kGenerate) {
    return json_text({{"inputs", question.prompt},
                      {"parameters",
                       {{"temperature", 0},
                        {"max_new_tokens", protocol.max_new_tokens},
                        {"stop_sequences", stop_strings()},
                        {"repetition_penalty", 1.0},
                        {"top_p", 1.0},
                        {"top_k", 1}}}});
  }
  return json_text({{"model", *name_},
                    {"prompt", question.prompt},
                    {"temperature", 0},
                    {"max_tokens", protocol.max_new_tokens},
                    {"stop", stop_strings()},
                    {"repetition_penalty", 1.0},
                    {"stream", true},
                    {"stream_options", {{"include_usage", true}}}});
}

std::vector<Trace> RemoteModel::ask(std::span<const Question> questions, const Protocol& protocol,
                                    int concurrency, Progress& progress) const {
  std::vector<TimedRequest> requests;
  requests.reserve(questions.size());
  for (const Question& question : questions) requests.push_back({body(question, protocol)});
  return run_load(endpoint_, requests, concurrency, progress).traces;
}

}  // namespace assay::gsm8k
