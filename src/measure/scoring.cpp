#include "measure/scoring.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/progress.h"
#include "engine/log_softmax.h"

namespace assay {
namespace {

constexpr int kBatchTokens = 512;

/// Each call for logits reads the whole LM head, but 96 rows of Qwen's take 56 MiB.
int rows_at_once(int vocabulary) { return vocabulary < 100'000 ? 96 : 48; }

int count_inputs(const Passage& passage) { return static_cast<int>(passage.tokens.size()) - 1; }
std::size_t count_pages(const Passage& passage) {
  return divide_up(count_inputs(passage), kPageTokens);
}

float checked_max(std::span<const float> logits, std::string_view whose) {
  if (const std::optional<float> max = finite_max(logits)) return *max;
  fail(
      "the {}'s logits are infinite or NaN; its weights may be damaged, or may overflow at this "
      "precision",
      whose);
}

struct Distribution {
  Distribution(std::span<const float> row, std::string_view whose, LogitScratch& scratch)
      : logits(row), max(checked_max(row, whose)), logprob(row, max, scratch) {}

  void record(Token token, Scores& scores, std::size_t index) const {
    scores.logprobs[index] = logprob(logits[token]);
    scores.top_tokens[index] = static_cast<Token>(find_at_least(logits, 0, max));
  }

  std::span<const float> logits;
  float max;
  LogSoftmax logprob;
};

/// KL(p || q), given p's weights. Equal logits give exactly 0.
float divergence(const Distribution& p, const Distribution& q, std::span<const float> weights) {
  const double gap = weighted_gap(weights, p.logits, q.logits, p.max - q.max);
  const double nats =
      gap / std::exp(p.logprob.log_sum()) - (p.logprob.log_sum() - q.logprob.log_sum());
  return static_cast<float>(std::max(nats, 0.0));
}

class Scorer {
 public:
  Scorer(const std::vector<Passage>& passages, Model& model, Model* baseline, WorkerPool& pool)
      : passages_(passages),
        model_(model),
        baseline_(baseline),
        pool_(pool),
        scratch_(pool.size(), LogitScratch(model.limits().vocabulary)),
        pages_(std::min(model.limits().cache_pages,
                        (baseline ? *baseline : model).limits().cache_pages)),
        progress_("scoring", count_scored(passages), "tokens") {
    std::iota(pages_.begin(), pages_.end(), 0);
    for (const Passage& passage : passages) {
      Scores blank{std::vector<float>(passage.scored()), std::vector<Token>(passage.scored())};
      if (baseline) scoring_.baseline.push_back(blank);
      if (baseline) blank.divergences.resize(passage.scored());
      scoring_.model.push_back(std::move(blank));
    }
  }

  Scoring run() && {
    for (std::size_t first = 0, end = 0; first < passages_.size(); first = end) {
      end = end_of_group(first);
      for (int start = 0; start < count_inputs(passages_[first]); start += kBatchTokens) {
        step(first, end, start);
      }
    }
    return std::move(scoring_);
  }

 private:
  /// The token that a row of logits predicts.
  struct Target {
    std::size_t passage;
    int position;
  };

  /// Short passages share a batch; a long one has several to itself.
  std::size_t end_of_group(std::size_t first) const {
    std::size_t end = first;
    for (std::size_t tokens = 0, pages = 0; end < passages_.size(); ++end) {
      tokens += count_inputs(passages_[end]);
      pages += count_pages(passages_[end]);
      if (tokens > kBatchTokens || pages > pages_.size()) break;
    }
    return std::max(end, first + 1);
  }

  void step(std::size_t first, std::size_t end, int start) {
    Batch batch;
    std::vector<Target> targets;
    std::span<const PageId> free_pages = pages_;
    for (std::size_t index = first; index < end; ++index) {
      const Passage& passage = passages_[index];
      const int stop = std::min(start + kBatchTokens, count_inputs(passage));
      const int outputs = std::clamp(stop + 1 - passage.first_scored, 0, stop - start);
      batch.tokens.insert(batch.tokens.end(), &passage.tokens[start], &passage.tokens[stop]);
      batch.segments.push_back(
          {start, stop - start, outputs, free_pages.first(count_pages(passage))});
      free_pages = free_pages.subspan(count_pages(passage));
      for (int position = stop + 1 - outputs; position <= stop; ++position) {
        targets.push_back({index, position});
      }
    }
    model_.forward(batch);
    if (baseline_) baseline_->forward(batch);
    const int rows = rows_at_once(model_.limits().vocabulary);
    for (int row = 0; row < std::ssize(targets); row += rows) {
      score(std::span(targets).subspan(row, std::min<int>(rows, targets.size() - row)), row);
    }
    progress_.advance(targets.size());
  }

  void score(std::span<const Target> targets, int first_row) {
    const int count = static_cast<int>(targets.size());
    const std::span<const float> own = model_.logits(first_row, count);
    const std::span<const float> reference = baseline_ ? baseline_->logits(first_row, count) : own;
    const std::size_t width = own.size() / count;
    pool_.for_each(count, [&](std::size_t row, int worker) {
      const auto [passage, position] = targets[row];
      const Token token = passages_[passage].tokens[position];
      const std::size_t index = position - passages_[passage].first_scored;
      const Distribution q(own.subspan(row * width, width), "model", scratch_[worker]);
      q.record(token, scoring_.model[passage], index);
      if (!baseline_) return;
      const Distribution p(reference.subspan(row * width, width), "baseline", scratch_[worker]);
      p.record(token, scoring_.baseline[passage], index);
      scoring_.model[passage].divergences[index] = divergence(p, q, scratch_[worker].weights);
    });
  }

  const std::vector<Passage>& passages_;
  Model& model_;
  Model* baseline_;
  WorkerPool& pool_;
  std::vector<LogitScratch> scratch_;
  std::vector<PageId> pages_;
  Progress progress_;
  Scoring scoring_;
};

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// KL has a long tail, which fewer tokens are likely to miss altogether.
constexpr std::size_t kFewestTokens = 200;

/// The mean of `value(passage, token)`, between `least` and `most`.
template <class Value>
Estimate token_mean(std::span<const Scores> scores, double least, double most, const Value& value) {
  std::vector<Cluster> clusters;
  std::size_t tokens = 0;
  for (std::size_t passage = 0; passage < scores.size(); ++passage) {
    Cluster& cluster = clusters.emplace_back(0, scores[passage].logprobs.size());
    for (std::size_t token = 0; token < cluster.count; ++token)
      cluster.sum += value(passage, token);
    tokens += scores[passage].logprobs.size();
  }
  Estimate mean = clustered_mean(clusters);
  if (tokens < kFewestTokens) mean = {mean.value, -kInfinity, kInfinity};
  return mean.through([&](double it) { return std::clamp(it, least, most); });
}

}  // namespace

Scoring score_passages(const std::vector<Passage>& passages, Model& model, Model* baseline,
                       WorkerPool& pool) {
  require_fit(passages, model.limits());
  if (baseline) require_fit(passages, baseline->limits());
  return Scorer(passages, model, baseline, pool).run();
}

void require_baseline(const Preflight& baseline, const Preflight& model) {
  for (const PlannedMatrix& matrix : baseline.plan.matrices()) {
    if (!matrix.format.weights.quantized()) continue;
    refuse("{} is quantized ({}), so it cannot be the baseline; name the unquantized model",
           baseline.plan.folder().string(), matrix.method);
  }
  const Model::Limits limits = baseline.plan.limits();
  bool same = limits.vocabulary == model.plan.limits().vocabulary;
  for (Token token = 0; same && token < limits.vocabulary; ++token) {
    same = baseline.tokenizer.bytes_of(token) == model.tokenizer.bytes_of(token);
  }
  if (!same) {
    refuse("{} and {} have different vocabularies, so one was not made from the other",
           baseline.plan.folder().string(), model.plan.folder().string());
  }
  const auto memory = baseline.plan.machine_bytes();
  const std::size_t both = baseline.plan.resident_bytes() + model.plan.resident_bytes();
  if (memory && both > *memory) {
    refuse("the baseline and the model run side by side, and their weights ({}) do not fit in {}",
           describe_bytes(both), describe_memory(baseline.plan));
  }
}

Estimate perplexity(std::span<const Scores> scores) {
  const auto surprise = [&](std::size_t i, std::size_t j) { return -scores[i].logprobs[j]; };
  return token_mean(scores, 0, kInfinity, surprise).through([](double it) { return std::exp(it); });
}

Divergence::Divergence(std::span<const Scores> model, std::span<const Scores> baseline) {
  mean_kl = token_mean(model, 0, kInfinity,
                       [&](std::size_t i, std::size_t j) { return model[i].divergences[j]; });
  top1_agreement = token_mean(model, 0, 1, [&](std::size_t i, std::size_t j) {
    return model[i].top_tokens[j] == baseline[i].top_tokens[j];
  });
  const auto added_surprise = [&](std::size_t i, std::size_t j) {
    return double{baseline[i].logprobs[j]} - model[i].logprobs[j];
  };
  perplexity_increase_percent =
      token_mean(model, -kInfinity, kInfinity, added_surprise).through([](double it) {
        return 100 * std::expm1(it);
      });
  std::vector<double> all;
  for (const Scores& it : model)
    all.insert(all.end(), it.divergences.begin(), it.divergences.end());
  kl = Sample(std::move(all));

  // If every token agrees, passages do not vary, and yet nothing is certain.
  const Estimate by_token = proportion(std::llround(top1_agreement.value * kl.size()), kl.size());
  top1_agreement.low = std::min(top1_agreement.low, by_token.low);
  top1_agreement.high = std::max(top1_agreement.high, by_token.high);
}

}  // namespace assay
