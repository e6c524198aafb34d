// assay_speed: prints the rate of one phase, as llama-bench does for the peer.

#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "cli/model_flags.h"
#include "cli/program.h"
#include "measure/engine_load.h"

namespace assay::cli {
namespace {

/// Tokens per second through the engine, sampling and detokenizing included: of the prompts if
/// one token is generated for each, otherwise of the decoding after the last first token.
class Speed final : public Command {
 public:
  void declare(Flags& flags) override {
    model_.declare(flags);
    flags.bounded("sequences", sequences_, 1, 256, "Requests at once");
    flags.bounded("prompt_tokens", prompt_tokens_, 1, 1 << 20, "Random, in each request");
    flags.bounded("decode_tokens", decode_tokens_, 0, 1 << 20, "Generated after the first");
    flags.toggle("more", more_, "Then read further such three numbers from standard input");
  }

  void run() override {
    const auto deployment = model_.deploy(model_.preflight(), {.share_prefixes = false});
    do {
      time_once(deployment->engine());  // A warm-up.
      std::cout << fmt::format("{:.1f}\n", time_once(deployment->engine())) << std::flush;
    } while (more_ && std::cin >> sequences_ >> prompt_tokens_ >> decode_tokens_);
  }

 private:
  double time_once(Engine& engine) const {
    Progress progress("timing", sequences_, "requests");
    const EngineLoad load = run_load(
        engine, random_requests(engine.tokenizer(), sequences_, prompt_tokens_, decode_tokens_ + 1),
        sequences_, progress);
    load.require_success();
    const LoadFigures figures(load.traces);
    if (decode_tokens_ == 0) return figures.per_second(figures.input_tokens);

    // The first tokens of one step are stamped in the order of the requests, after the others.
    const double prefilled = load.traces.back().chunks.front();
    double decoded = 0;
    for (const Trace& trace : load.traces) {
      decoded += trace.chunks.end() - std::ranges::upper_bound(trace.chunks, prefilled);
    }
    return decoded / (figures.duration - prefilled);
  }

  ModelFlags model_;
  int sequences_ = 1;
  int prompt_tokens_ = 1;
  int decode_tokens_ = 0;
  bool more_ = false;
};

}  // namespace
}  // namespace assay::cli

int main(int argc, char** argv) {
  using namespace assay::cli;
  return run_program({"assay_speed", "Prints tokens per second.", std::make_shared<Speed>()}, argc,
                     argv);
}
