#include "measure/gsm8k.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>

#include "base/whole_file.h"
#include "cli/commands.h"
#include "cli/file_flags.h"
#include "cli/model_flags.h"
#include "measure/engine_load.h"
#include "measure/gsm8k_server.h"

namespace assay::cli {
namespace {

using gsm8k::Question;

/// Creates the first numbered file that does not exist, so that no two runs take the same.
std::string claim_numbered_file() {
  for (int number = 1;; ++number) {
    std::string name = fmt::format("gsm8k-answers-{}.jsonl", number);
    const int descriptor = open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor >= 0) close(descriptor);
    if (descriptor >= 0 || errno != EEXIST) return name;  // Writing reports any other error.
  }
}

std::vector<std::string> replies_in(std::span<const Trace> traces) {
  std::vector<std::string> replies;
  for (const Trace& trace : traces) {
    if (trace.failed()) fail("question {}: {}", replies.size() + 1, trace.error);
    replies.push_back(trace.text);
  }
  return replies;
}

std::string answers_text(std::span<const Question> questions, std::span<const std::string> replies,
                         const gsm8k::Marks& marks) {
  std::string text;
  for (std::size_t i = 0; i < questions.size(); ++i) {
    text += json_text({{"index", i},
                       {"question", questions[i].text},
                       {"reply", replies[i]},
                       {"answer", marks.answers[i]},
                       {"label", questions[i].label},
                       {"correct", marks.right[i]}});
    text += '\n';
  }
  return text;
}

class EvalGsm8k final : public Command {
 public:
  void declare(Flags& flags) override {
    constexpr int kMost = 1 << 20;
    flags.required("dataset,data-path", dataset_, "GSM8K's test.jsonl, or a file in its form");
    flags.bounded("num-shots", protocol_.shots, 0, kMost,
                  fmt::format("Rows that are worked examples (default: {})", protocol_.shots));
    flags.bounded("num-questions", protocol_.questions, 1, kMost,
                  fmt::format("Rows after them that are asked (default: {})", protocol_.questions));
    flags.bounded("max_new_tokens", protocol_.max_new_tokens, 1, kMost,
                  fmt::format("The longest reply (default: {})", protocol_.max_new_tokens));
    flags.bounded("parallel", parallel_, 1, kMost,
                  fmt::format("Questions at once (default: {})", parallel_));
    flags.optional("output", output_,
                   "Where each answer is saved (default: a new gsm8k-answers-N.jsonl)");
    flags.toggle("json", json_, "Print the result as JSON");
    flags.optional("url", url_,
                   "Ask a server: OpenAI's base URL or /v1/completions, or LightLLM's /generate");
    flags.excluded_by("model_dir", "is a server's name for its model; use it with --url", [&] {
      flags.optional("model_name", model_name_, "The server's model (default: the first it lists)");
    });
    flags.excluded_by("url", "has no effect on the server at --url; leave one of them out", [&] {
      model_.declare(flags, ModelDir::kOptional);
      speculation_.declare(flags);
    });
    for (const char* name : {"host", "port"}) {
      flags.refused(name, "give the server as --url http://HOST:PORT/generate");
    }
    flags.refused("result-file", "--json prints the result, and --output saves the answers");
    flags.refused("system-prompt", "prompts hold the examples and the question alone");
  }

  void run() override {
    if (!url_ && !model_.options().model_dir)
      refuse("--model_dir or --url is required; see --help");
    std::vector<Question> questions;
    independently([&] { questions = read_questions(dataset_, protocol_); },
                  [&] { check_output(); });

    const std::vector<Trace> traces = url_ ? ask_server(questions) : ask_engine(questions);
    const std::vector<std::string> replies = replies_in(traces);
    const gsm8k::Marks marks(questions, replies);
    if (!output_) output_ = claim_numbered_file();
    print(marks, LoadFigures(traces));
    write_whole_file(*output_, answers_text(questions, replies, marks));
  }

 private:
  void check_output() const {
    if (!output_ && access(".", W_OK) != 0) {
      refuse("the answers cannot be saved in the current folder; give --output");
    }
    check_outputs({{"--output", output_}},
                  {{"--dataset", dataset_}, {"--quant_cfg", model_.options().quant.cfg}});
  }

  std::vector<Trace> ask_engine(std::span<const Question> questions) {
    const Preflight preflight = model_.preflight();
    const std::vector<Request> requests =
        make_requests(questions, protocol_, preflight.tokenizer, preflight.plan.limits());
    model_name_ = model_.options().model_dir;
    const auto deployment =
        model_.deploy(preflight, {.max_running = parallel_, .speculate = speculation_.enabled()});
    Progress progress("answering", questions.size(), "questions");
    return run_load(deployment->engine(), requests, parallel_, progress).traces;
  }

  std::vector<Trace> ask_server(std::span<const Question> questions) {
    const gsm8k::RemoteModel server(*url_, model_name_);
    model_name_ = server.name();
    Progress progress("answering", questions.size(), "questions");
    return server.ask(questions, protocol_, parallel_, progress);
  }

  void print(const gsm8k::Marks& marks, const LoadFigures& run) const {
    const Estimate accuracy = marks.accuracy();
    if (json_) {
      const Json result{{"accuracy", accuracy.value},
                        {"accuracy_interval", {accuracy.low, accuracy.high}},
                        {"invalid", marks.invalid_share()},
                        {"latency", run.duration},
                        {"output_tokens", run.output_tokens},
                        {"model", model_name_},
                        {"num_questions", protocol_.questions},
                        {"num_shots", protocol_.shots},
                        {"max_new_tokens", protocol_.max_new_tokens},
                        {"parallel", parallel_},
                        {"output", *output_}};
      return fmt::print("{}\n", json_text(result));
    }
    fmt::print("Accuracy: {:.3f} (95% interval: {:.3f} to {:.3f}; {} of {})\n", accuracy.value,
               accuracy.low, accuracy.high, std::ranges::count(marks.right, true),
               marks.right.size());
    fmt::print("Invalid: {:.3f}\nLatency: {:.3f} s\nAnswers: {}\n", marks.invalid_share(),
               run.duration, *output_);
  }

  ModelFlags model_;
  SpeculationFlag speculation_;
  std::string dataset_;
  gsm8k::Protocol protocol_;
  int parallel_ = 256;
  std::optional<std::string> url_;
  std::optional<std::string> model_name_;
  std::optional<std::string> output_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> eval_gsm8k_command() { return std::make_unique<EvalGsm8k>(); }

}  // namespace assay::cli
