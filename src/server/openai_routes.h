#pragma once

#include <cstdint>

#include "engine/engine.h"
#include "server/http.h"
#include "server/server.h"

namespace assay {

/// OpenAI's API over an engine.
class OpenAiRoutes final : public HttpService {
 public:
  OpenAiRoutes(Engine& engine, ServedModel model);

  HttpAnswer answer(const HttpRequest& request, Wake wake) override;
  HttpResponse error(int status, std::string_view message) const override;

 private:
  HttpAnswer route(const HttpRequest& request, Wake wake);

  Engine& engine_;
  const ServedModel model_;
  const std::int64_t created_;
};

}  // namespace assay
