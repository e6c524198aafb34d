#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "engine/engine.h"
#include "server/http.h"
#include "server/openai_request.h"

namespace assay {

/// Submits every choice of `request`, and replies whole or as server-sent events.
std::unique_ptr<PendingResponse> start_completion(OpenAiRequest request, Engine& engine,
                                                  std::string_view model, Wake wake);

HttpResponse model_response(std::string_view model, std::int64_t created);
HttpResponse model_list_response(std::string_view model, std::int64_t created);
HttpResponse health_response();

/// Valid UTF-8 JSON, whatever bytes the arguments hold. An empty `parameter` or `code` is null.
HttpResponse error_response(int status, std::string_view message, std::string_view parameter = {},
                            std::string_view code = {});

}  // namespace assay
