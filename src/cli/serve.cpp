#include "cli/commands.h"
#include "cli/model_flags.h"
#include "server/server.h"

namespace assay::cli {
namespace {

class Serve final : public Command {
 public:
  void declare(Flags& flags) override {
    model_.declare(flags);
    speculation_.declare(flags);
    flags.optional("host", host_, "The address to listen on (default: 127.0.0.1)");
    flags.bounded("port", port_, 0, 65535, "Default: 8000; 0 picks a free one");
    flags.optional("model_name", name_, "What clients call the model (default: --model_dir)");
  }

  void run() override {
    const Preflight preflight = model_.preflight(ChatUse::kIfPresent);
    ServedModel served{name_.value_or(*model_.options().model_dir), preflight.chat_template};
    std::unique_ptr<Deployment> deployment;  // Outlives the server's connections.
    Server server(host_.value_or("127.0.0.1"), port_);
    deployment = model_.deploy(preflight, {.speculate = speculation_.enabled()});
    server.run(deployment->engine(), std::move(served));
  }

 private:
  ModelFlags model_;
  SpeculationFlag speculation_;
  std::optional<std::string> host_;
  int port_ = 8000;
  std::optional<std::string> name_;
};

}  // namespace

std::unique_ptr<Command> serve_command() { return std::make_unique<Serve>(); }

}  // namespace assay::cli
