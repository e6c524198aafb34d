#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/progress.h"
#include "measure/endpoint.h"
#include "measure/trace.h"

namespace assay {

struct TimedRequest {
  std::string body;
  double due = 0;        ///< Seconds from the start of the run; it never falls along a list.
  int input_tokens = 0;  ///< Stands if the server reports none.
  std::string id;        ///< Sent as X-Request-Id, unless it is empty.
};

struct HttpLoad {
  std::vector<Trace> traces;  ///< In the order of the requests.
  /// The indices of replies that gave no token count. Theirs is the number of their chunks.
  std::vector<std::size_t> uncounted;
};

/// Posts each request when it is due and fewer than `concurrency` are open, all from the calling
/// thread, and advances `progress` as each ends. A request's failure is in its trace.
HttpLoad run_load(const Endpoint& endpoint, std::span<const TimedRequest> requests, int concurrency,
                  Progress& progress);

struct ListedModel {
  std::string id;    ///< What requests call it.
  std::string root;  ///< Its folder or hub name, if the server tells; otherwise `id`.
};

/// The first model in the list at `models`, which is a server's /v1/models.
ListedModel first_listed_model(const Endpoint& models);

}  // namespace assay
