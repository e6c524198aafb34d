#include "server/openai_routes.h"

#include <spdlog/spdlog.h>

#include <ctime>

#include "server/openai_request.h"
#include "server/openai_response.h"

namespace assay {
namespace {

constexpr std::string_view kModelPrefix = "/v1/models/";

HttpResponse wrong_method(const HttpRequest& request, const std::string& allowed) {
  HttpResponse response = error_response(
      405, fmt::format("{:.200} takes {}, not {:.20}", request.path, allowed, request.method));
  response.headers.emplace_back("Allow", allowed);
  return response;
}

}  // namespace

OpenAiRoutes::OpenAiRoutes(Engine& engine, ServedModel model)
    : engine_(engine), model_(std::move(model)), created_(std::time(nullptr)) {}

HttpAnswer OpenAiRoutes::answer(const HttpRequest& request, Wake wake) {
  try {
    return route(request, std::move(wake));
  } catch (const UnknownModel& error) {
    return error_response(404, error.what(), error.path(), "model_not_found");
  } catch (const FieldError& error) {
    return error_response(400, error.what(), error.path());
  } catch (const InputError& error) {
    return error_response(400, error.what());
  } catch (const std::exception& error) {
    // The reason may quote the prompt, so it goes to the client alone.
    spdlog::error("a request to {} failed with status 500", request.path);
    return error_response(500, error.what());
  }
}

HttpResponse OpenAiRoutes::error(int status, std::string_view message) const {
  return error_response(status, message);
}

HttpAnswer OpenAiRoutes::route(const HttpRequest& request, Wake wake) {
  const auto get = [&](HttpResponse response) {
    return request.method == "GET" ? std::move(response) : wrong_method(request, "GET");
  };
  const auto complete = [&](Route route) -> HttpAnswer {
    if (request.method != "POST") return wrong_method(request, "POST");
    return start_completion(parse_openai_request(route, request.body, engine_, model_), engine_,
                            model_.name, std::move(wake));
  };

  const std::string_view path = request.path;
  if (path == "/v1/completions") return complete(Route::kCompletions);
  if (path == "/v1/chat/completions") return complete(Route::kChat);
  if (path == "/health") return get(health_response());
  if (path == "/v1/models") return get(model_list_response(model_.name, created_));
  if (path.starts_with(kModelPrefix)) {
    const std::string_view name = path.substr(kModelPrefix.size());
    if (name != model_.name) throw UnknownModel(name, model_.name);
    return get(model_response(model_.name, created_));
  }
  return error_response(404, fmt::format("there is no route {:.200}; use /v1/chat/completions, "
                                         "/v1/completions, /v1/models or /health",
                                         path));
}

}  // namespace assay
