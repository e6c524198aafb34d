#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "base/field.h"
#include "measure/http_load.h"
#include "measure/serving/arrivals.h"
#include "measure/serving/query.h"
#include "text/tokenizer.h"

namespace assay::serving {

struct Benchmark {
  Endpoint endpoint;
  std::string model;
  bool ignore_eos = false;
  std::optional<int> logprobs;
  std::vector<Field> body_patches;  ///< JSON merge patches, applied to each request in order.
  std::string id_prefix;

  Arrivals arrivals;
  std::optional<int> concurrency;
  int warmups = 0;
  int ready_timeout = 0;  ///< In seconds; with 0, there is no trial request.
  bool quiet = false;

  std::string body(const Query& query) const;
};

struct Measurement {
  std::chrono::system_clock::time_point started;
  std::vector<double> due;  ///< For each trace.
  std::vector<Trace> traces;
  std::size_t estimated = 0;  ///< Replies whose tokens the server did not count.
};

/// The first model that `models` lists, asking again for up to `ready_timeout` seconds.
ListedModel await_model(const Endpoint& models, int ready_timeout);

/// Waits until the server is ready, warms it up with the first query, and then measures.
Measurement measure(const Benchmark& benchmark, std::span<const Query> queries,
                    const Tokenizer& tokenizer, std::mt19937_64& random);

}  // namespace assay::serving
