// assay_measure: assay's side of compare.py. Each command prints one number.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <latch>
#include <numeric>
#include <random>

#include "base/error.h"
#include "base/mapped_file.h"
#include "cli/model_flags.h"

namespace assay::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// Tokens per second through the engine, sampling and detokenizing included: of the prompts if
/// one token is generated for each, otherwise of the decoding after the last first token.
class Speed final : public Command {
 public:
  void declare(Flags& flags) override {
    model_.declare(flags);
    flags.bounded("sequences", sequences_, 1, 256, "Requests at once");
    flags.bounded("prompt_tokens", prompt_tokens_, 1, 1 << 20, "Random, in each request");
    flags.bounded("decode_tokens", decode_tokens_, 0, 1 << 20, "Generated after the first");
  }

  void run() override {
    const auto deployment = model_.deploy(model_.preflight(), {.share_prefixes = false});
    time_once(deployment->engine());  // A warm-up.
    fmt::print("{:.1f}\n", time_once(deployment->engine()));
  }

 private:
  Request random_request(const Engine& engine) {
    Request request{.prompt = std::vector<Token>(prompt_tokens_),
                    .sampling = {.temperature = 0},
                    .max_new_tokens = decode_tokens_ + 1,
                    .ignore_eos = true};
    for (Token& token : request.prompt)
      token = static_cast<Token>(random_() % engine.tokenizer().size());
    return request;
  }

  double time_once(Engine& engine) {
    std::vector<char> started(sequences_);
    int waiting = sequences_;
    std::size_t decoded = 0;
    std::latch running(sequences_);
    Clock::time_point prefilled;
    Clock::time_point end;
    const auto listener = [&](int sequence) {
      return [&, sequence](const Update& update) {
        end = Clock::now();
        if (waiting == 0) decoded += update.tokens.size();
        if (std::exchange(started[sequence], 1) == 0 && --waiting == 0) prefilled = end;
        if (update.finish) running.count_down();
      };
    };

    const Clock::time_point start = Clock::now();
    std::vector<Engine::Ticket> tickets;
    tickets.reserve(sequences_);
    for (int i = 0; i < sequences_; ++i)
      tickets.push_back(engine.submit(random_request(engine), listener(i)));
    running.wait();
    const auto rate = [](double tokens, Clock::duration time) {
      return tokens / std::chrono::duration<double>(time).count();
    };
    return decode_tokens_ == 0 ? rate(sequences_ * prompt_tokens_, prefilled - start)
                               : rate(static_cast<double>(decoded), end - prefilled);
  }

  ModelFlags model_;
  int sequences_ = 1;
  int prompt_tokens_ = 1;
  int decode_tokens_ = 0;
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed)
};

std::vector<double> log_softmax(std::span<const float> logits) {
  const double largest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  const double shift = largest + std::log(total);
  std::vector<double> logs(logits.size());
  std::ranges::transform(logits, logs.begin(), [&](float logit) { return logit - shift; });
  return logs;
}

/// Mean KL divergence from `none`, on the positions that llama-perplexity scores: the second half
/// of each chunk of the text, but for its last token. A BOS replaces the first of each.
class Divergence final : public Command {
 public:
  void declare(Flags& flags) override {
    model_.declare(flags);
    flags.required("text", path_, "A UTF-8 file");
    flags.optional("baseline_dir", baseline_dir_,
                   "The unquantized model, if --model_dir is a quantized checkpoint of it");
    flags.bounded("chunks", chunks_, 1, 1 << 20, "Of 512 tokens, from the start of the text");
  }

  void run() override {
    const Preflight preflight = model_.preflight();
    const std::vector<Token> text =
        preflight.tokenizer.encode(MappedFile(path_).text(), AddSpecialTokens::kYes);
    if (std::ssize(text) < chunks_ * kChunk) refuse("--text has only {} tokens", text.size());
    WorkerPool pool(model_.threads());
    const Plan plain =
        make_plan({.model_dir = baseline_dir_ ? baseline_dir_ : model_.options().model_dir});
    if (plain.limits().vocabulary != preflight.plan.limits().vocabulary) {
      refuse("--baseline_dir has another vocabulary; give the model that was quantized");
    }
    const auto baseline = plain.load(pool);
    const auto candidate = preflight.plan.load(pool);

    std::array<PageId, kChunk / kPageTokens> pages{};
    std::iota(pages.begin(), pages.end(), 0);
    const std::vector<Token> added = preflight.tokenizer.encode("", AddSpecialTokens::kYes);
    double sum = 0;
    for (auto chunk = text.begin(); chunk < text.begin() + chunks_ * kChunk; chunk += kChunk) {
      Batch batch{{chunk, chunk + kChunk - 1}, {{0, kChunk - 1, kScored, pages}}};
      if (!added.empty()) batch.tokens.front() = added.front();
      baseline->forward(batch);
      candidate->forward(batch);
      sum += divergence(baseline->logits(0, kScored), candidate->logits(0, kScored));
    }
    fmt::print("{:.6f}\n", sum / (chunks_ * kScored));
  }

 private:
  static constexpr int kChunk = 512;
  static constexpr int kScored = kChunk / 2 - 1;

  static double divergence(std::span<const float> baseline, std::span<const float> candidate) {
    const std::size_t vocabulary = baseline.size() / kScored;
    double sum = 0;
    for (std::size_t start = 0; start < baseline.size(); start += vocabulary) {
      const std::vector<double> p = log_softmax(baseline.subspan(start, vocabulary));
      const std::vector<double> q = log_softmax(candidate.subspan(start, vocabulary));
      for (std::size_t i = 0; i < vocabulary; ++i) sum += std::exp(p[i]) * (p[i] - q[i]);
    }
    return sum;
  }

  ModelFlags model_;
  std::string path_;
  std::optional<std::string> baseline_dir_;
  int chunks_ = 16;
};

}  // namespace
}  // namespace assay::cli

int main(int argc, char** argv) {
  using namespace assay::cli;
  const std::array<CommandEntry, 2> commands{{
      {"speed", "Print tokens per second", std::make_unique<Speed>()},
      {"kl", "Print the mean KL divergence from the unquantized model",
       std::make_unique<Divergence>()},
  }};
  return run_program("assay_measure", "Measures assay for compare.py.", commands, argc, argv);
}
