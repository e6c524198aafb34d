#include "server/server.h"

#include "server/http.h"
#include "server/openai_routes.h"

namespace assay {

Server::Server(const std::string& host, int port)
    : http_(std::make_unique<HttpServer>(host, port)) {}

Server::~Server() = default;

int Server::port() const { return http_->port(); }

void Server::run(Engine& engine, ServedModel model) {
  OpenAiRoutes routes(engine, std::move(model));
  http_->run(routes);
}

void Server::stop() { http_->stop(); }

}  // namespace assay
