// `eval ppl` and `eval kl`.

#include <nlohmann/json.hpp>

#include "base/spelling.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/table.h"
#include "cli/text_flags.h"
#include "measure/own_text.h"
#include "measure/scoring.h"
#include "measure/wording.h"

namespace assay::cli {
namespace {

/// Figures for people and for programs at once.
class Figures {
 public:
  explicit Figures(const std::vector<Passage>& passages)
      : json_{{"tokens", count_scored(passages)}, {"passages", passages.size()}},
        rows_{{"scored", fmt::format("{} in {}", count_of(count_scored(passages), "token"),
                                     count_of(passages.size(), "passage"))}} {}

  void add(const std::string& key, std::string label, Estimate estimate, Style style) {
    json_[key] = estimate.value;
    json_[key + "_interval"] = {estimate.low, estimate.high};
    rows_.push_back({std::move(label), with_interval(estimate, style)});
  }

  void add_percentiles(const Sample& divergences) {
    for (const auto& [name, percent] : kDivergencePercentiles) {
      json_["kl_percentiles"][name] = divergences.percentile(percent);
      rows_.push_back({fmt::format("  {}", name), as_figure(divergences.percentile(percent))});
    }
  }

  void print(bool as_json) const {
    as_json ? fmt::print("{}\n", json_text(json_, 2)) : print_table(rows_);
  }

 private:
  Json json_;
  std::vector<Row> rows_;
};

class Perplexity final : public Command {
 public:
  void declare(Flags& flags) override {
    model_.declare(flags);
    text_.declare(flags, "", " (default: all)");
    flags.require("dataset");
    flags.toggle("json", json_, "Print JSON");
  }

  void run() override {
    const Preflight preflight = model_.preflight(ChatUse::kOptional);
    const std::vector<Passage> passages = text_.read(preflight);
    WorkerPool pool(model_.threads());
    const Scoring scoring = score_passages(passages, *preflight.plan.load(pool), nullptr, pool);
    Figures figures(passages);
    figures.add("perplexity", "perplexity", perplexity(scoring.model), as_figure);
    figures.print(json_);
  }

 private:
  ModelFlags model_;
  TextFlags text_;
  bool json_ = false;
};

class Kl final : public Command {
 public:
  void declare(Flags& flags) override {
    model_.declare(flags);
    flags.optional("baseline_dir", baseline_dir_,
                   "The unquantized model, if --model_dir is a quantized checkpoint of it");
    text_.declare(flags, " (default: what the baseline writes)",
                  " (default: the whole dataset, or one reply to each built-in prompt)");
    flags.toggle("json", json_, "Print JSON");
  }

  void run() override {
    const Preflight candidate = model_.preflight(ChatUse::kOptional);
    const Preflight baseline = inspect_baseline(candidate);
    std::vector<Passage> passages = text_.read(baseline);

    WorkerPool pool(model_.threads());
    const std::unique_ptr<Model> reference = baseline.plan.load(pool);
    if (passages.empty()) {
      Engine engine(*reference, pool, baseline.tokenizer, baseline.generation);
      passages = generate_passages(engine, baseline, text_.max_tokens);
    }
    const Scoring scoring =
        score_passages(passages, *candidate.plan.load(pool), reference.get(), pool);

    const Divergence divergence(scoring.model, scoring.baseline);
    Figures figures(passages);
    figures.add("mean_kl", "mean KL", divergence.mean_kl, as_figure);
    figures.add_percentiles(divergence.kl);
    figures.add("top1_agreement", "top-1 agreement", divergence.top1_agreement, as_share);
    figures.add("baseline_perplexity", "baseline's perplexity", perplexity(scoring.baseline),
                as_figure);
    figures.add("perplexity", "perplexity", perplexity(scoring.model), as_figure);
    figures.add("perplexity_increase_percent", "perplexity change",
                divergence.perplexity_increase_percent, as_change);
    figures.print(json_);
  }

 private:
  Preflight inspect_baseline(const Preflight& candidate) const {
    ModelOptions options = model_.options().baseline();
    if (baseline_dir_) options.model_dir = baseline_dir_;
    std::optional<Preflight> baseline;
    Faults faults;
    faults.attempt(baseline_dir_ ? "--baseline_dir" : "without --baseline_dir", [&] {
      baseline = preflight(options, ChatUse::kOptional);
      require_baseline(*baseline, candidate);
    });
    faults.refuse_if_any();
    return std::move(baseline).value();
  }

  ModelFlags model_;
  std::optional<std::string> baseline_dir_;
  TextFlags text_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> eval_ppl_command() { return std::make_unique<Perplexity>(); }
std::unique_ptr<Command> eval_kl_command() { return std::make_unique<Kl>(); }

}  // namespace assay::cli
