#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "base/spelling.h"
#include "checkpoint/hub.h"
#include "cli/bench/serve/foreign_flags.h"
#include "cli/bench/serve/load_flags.h"
#include "cli/bench/serve/result_flags.h"
#include "cli/bench/serve/workload_flags.h"
#include "cli/commands.h"

namespace assay::cli {
namespace {

class BenchServe final : public Command {
 public:
  void declare(Flags& flags) override {
    load_.declare(flags);
    flags.optional("tokenizer", tokenizer_, "A folder or a hub name (default: the model)");
    flags.bounded("seed", seed_, 0, Field::kAny, "For prompts and arrivals (default: 0)");
    workload_.declare(flags);
    result_.declare(flags);
    bench_serve::refuse_foreign_flags(flags);
  }

  void run() override {
    serving::Benchmark benchmark;
    independently([&] { benchmark = load_.benchmark(); },
                  [&] { workload_.prepare(load_.is_chat()); });
    result_.check(benchmark);

    const ListedModel model = load_.model(benchmark);
    benchmark.model = model.id;
    benchmark.ignore_eos = benchmark.ignore_eos || workload_.ignores_eos();
    const std::string tokenizer_id = tokenizer_.value_or(model.root);
    result_.prepare(benchmark, load_.backend(), model.root, tokenizer_id);

    const auto [folder, tokenizer] = load_tokenizer(tokenizer_id);
    std::mt19937_64 random(seed_);
    const std::vector<serving::Query> queries = workload_.queries(tokenizer, folder, random);
    spdlog::info("sending {} requests for {} to {}", queries.size(), in_quotes(model.id),
                 benchmark.endpoint.shown_url());
    const serving::Measurement run = serving::measure(benchmark, queries, tokenizer, random);
    result_.report(benchmark, run);

    const std::size_t failed = std::ranges::count_if(run.traces, &Trace::failed);
    if (failed == queries.size()) fail("every request failed; the first: {}", run.traces[0].error);
    if (failed > 0) spdlog::warn("{} of {} requests failed", failed, queries.size());
  }

 private:
  std::pair<std::filesystem::path, Tokenizer> load_tokenizer(const std::string& id) const try {
    const std::filesystem::path folder = locate_model(id, ModelFiles::kAllButWeights);
    return {folder, Tokenizer::load(folder)};
  } catch (const InputError& error) {
    if (tokenizer_) refuse("--tokenizer: {}", error.what());
    refuse("cannot load the model's tokenizer, so give --tokenizer: {}", error.what());
  }

  bench_serve::LoadFlags load_;
  std::optional<std::string> tokenizer_;
  int seed_ = 0;
  bench_serve::WorkloadFlags workload_;
  bench_serve::ResultFlags result_;
};

}  // namespace

std::unique_ptr<Command> bench_serve_command() { return std::make_unique<BenchServe>(); }

}  // namespace assay::cli
