#pragma once

#include <string>

/// `vllm bench serve`'s benchmark: its workloads, arrivals and results.
namespace assay::serving {

/// What one request asks for.
struct Query {
  std::string prompt;
  int input_tokens = 0;  ///< By the client's tokenizer.
  int output_tokens = 0;
};

}  // namespace assay::serving
