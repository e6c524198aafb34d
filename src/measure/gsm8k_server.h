#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/progress.h"
#include "measure/endpoint.h"
#include "measure/gsm8k.h"
#include "measure/trace.h"

namespace assay::gsm8k {

/// A server that answers questions.
class RemoteModel {
 public:
  /// `url` ends in /generate for LightLLM's API. Otherwise it is OpenAI's base URL or completions
  /// route, and the server is asked for the model's name if there is none.
  RemoteModel(const std::string& url, std::optional<std::string> name);

  /// Unset on LightLLM's API, which takes none.
  const std::optional<std::string>& name() const { return name_; }

  std::vector<Trace> ask(std::span<const Question> questions, const Protocol& protocol,
                         int concurrency, Progress& progress) const;

 private:
  std::string body(const Question& question, const Protocol& protocol) const;

  Endpoint endpoint_;
  std::optional<std::string> name_;
};

}  // namespace assay::gsm8k
