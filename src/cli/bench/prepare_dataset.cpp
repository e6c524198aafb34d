#include <spdlog/spdlog.h>

#include <filesystem>

#include "base/spelling.h"
#include "base/whole_file.h"
#include "checkpoint/hub.h"
#include "cli/bench/global_flags.h"
#include "cli/commands.h"
#include "cli/file_flags.h"
#include "measure/bench_dataset.h"
#include "measure/dataset_makers.h"

namespace assay::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kMostRequests = 1 << 22;

/// What the three commands share.
class PrepareDataset : public Command {
 public:
  void declare(Flags& flags) final {
    global_.declare(flags);
    flags.parsed(
        "output", [this](const std::string& path) { output_ = path; },
        fmt::format("The file to write (default: {})", output_));
    flags.bounded("random-seed", seed_, 0, Flags::kAny, fmt::format("Default: {}", seed_));
    const std::string no_adapters = "it is for LoRA adapters, which assay does not load";
    declare_fixed(flags, "task-id", "-1", no_adapters);
    flags.refused("rand-task-id", no_adapters);
    flags.refused("stdout", "give --output /dev/stdout");
    flags.refused("lora-dir", no_adapters);
    flags.refused("trust-remote-code", "assay runs no code of a model's; leave it out");
    declare_source(flags);
  }

  void run() final {
    const std::string& model = global_.model_source();
    check_outputs({{"--output", output_}}, {check_source()});
    const Tokenizer tokenizer = Tokenizer::load(locate_model(model, ModelFiles::kAllButWeights));
    const std::vector<Request> requests = make(tokenizer, seed_);
    write_whole_file(output_, bench_dataset_text(requests));
    spdlog::info("wrote {} requests to {}", requests.size(), output_);
  }

 private:
  virtual void declare_source(Flags& flags) = 0;

  /// Refuses flags that contradict each other. Returns the file that will be read, if any.
  virtual FileFlag check_source() const { return {}; }

  virtual std::vector<Request> make(const Tokenizer& tokenizer, int seed) const = 0;

  GlobalFlags global_;
  std::string output_ = "preprocessed_dataset.json";
  int seed_ = 420;
};

void declare_required(Flags& flags, const std::string& name, int& target, int low, int high,
                      const std::string& help) {
  flags.bounded(name, target, low, high, help);
  flags.require(name);
}

struct NormalFlags {
  void declare(Flags& flags, const std::string& side) {
    declare_required(flags, side + "-mean", mean, 1, kMaxDrawnLength, "In tokens");
    declare_required(flags, side + "-stdev", deviation, 0, kMaxDrawnLength, "In tokens");
  }
  void check(std::string_view /*side*/) const {}
  Lengths lengths() const { return normal_lengths(mean, deviation); }

  int mean = 0;
  int deviation = 0;
};

struct UniformFlags {
  void declare(Flags& flags, const std::string& side) {
    declare_required(flags, side + "-min", least, 1, kMaxDrawnLength, "In tokens");
    declare_required(flags, side + "-max", most, 1, kMaxDrawnLength, "In tokens, and included");
  }
  void check(std::string_view side) const {
    if (least > most) refuse("--{0}-min {1} is more than --{0}-max {2}", side, least, most);
  }
  Lengths lengths() const { return uniform_lengths(least, most); }

  int least = 0;
  int most = 0;
};

template <class LengthFlags>
class RandomDataset final : public PrepareDataset {
  void declare_source(Flags& flags) override {
    declare_required(flags, "num-requests", count_, 1, kMostRequests, "Lines to write");
    input_.declare(flags, "input");
    output_.declare(flags, "output");
  }

  FileFlag check_source() const override {
    independently([&] { input_.check("input"); }, [&] { output_.check("output"); });
    return {};
  }

  std::vector<Request> make(const Tokenizer& tokenizer, int seed) const override {
    return draw_requests(tokenizer, count_, input_.lengths(), output_.lengths(), seed);
  }

  int count_ = 0;
  LengthFlags input_;
  LengthFlags output_;
};

Lengths parse_normal_lengths(const std::string& text) {
  const std::size_t comma = text.find(',');
  if (comma == text.npos) refuse("{} is not MEAN,STDEV, such as 100,10", in_quotes(text));
  const auto mean = parse_number<std::int64_t>(text.substr(0, comma));
  const auto deviation = parse_number<std::int64_t>(text.substr(comma + 1));
  if (mean < 1 || deviation < 0)
    refuse("the mean must be at least 1, and the deviation at least 0");
  return normal_lengths(mean, deviation);
}

class RealDataset final : public PrepareDataset {
  void declare_source(Flags& flags) override {
    flags.required("dataset-name", name_, "A JSONL file, or a folder with one for each split");
    flags.optional("dataset-split", split_, "Read SPLIT.jsonl in that folder");
    flags.optional("dataset-prompt", recipe_.preamble, "A text that starts every prompt");
    flags.excluded_by("dataset-prompt", "cannot stand beside --dataset-prompt; keep one", [&] {
      flags.optional("dataset-prompt-key", recipe_.prompt_key,
                     "The key whose text starts a prompt");
    });
    flags.optional("dataset-input-key", recipe_.input_key, "The key whose text follows that");
    flags.optional("dataset-output-key", recipe_.output_key,
                   "The key whose text is as long as the output is to be");
    flags.parsed(
        "output-len-dist",
        [this](const std::string& text) { recipe_.output = parse_normal_lengths(text); },
        "Or draw output lengths from this normal distribution", "MEAN,STDEV");
    flags.bounded("num-requests", recipe_.max_requests, 1, Flags::kAny,
                  "Default: one for each row");
    flags.bounded("max-input-len", recipe_.max_input_tokens, 1, Flags::kAny,
                  "Leave out rows whose prompt has more tokens");
    flags.refused("dataset-config-name",
                  "is for the hub; give that subset's file as --dataset-name");
    flags.refused("dataset-image-key", "no model here takes images; leave it out");
  }

  FileFlag check_source() const override {
    if (!recipe_.prompt_key && !recipe_.input_key) {
      refuse("--dataset-input-key or --dataset-prompt-key is required, to name a row's text");
    }
    if (recipe_.output_key.has_value() == static_cast<bool>(recipe_.output)) {
      refuse("give one of --dataset-output-key and --output-len-dist, for the output's length");
    }
    return {"--dataset-name", file()};
  }

  std::vector<Request> make(const Tokenizer& tokenizer, int seed) const override {
    return requests_from_rows(file(), recipe_, tokenizer, seed);
  }

  fs::path file() const {
    std::error_code unreadable;  // Refused when the file is read.
    const fs::file_status found = fs::status(name_, unreadable);
    if (found.type() == fs::file_type::not_found) {
      refuse(
          "--dataset-name: {}: no such file, and data sets are not fetched from the hub; save one "
          "with load_dataset(NAME, split=SPLIT).to_json('rows.jsonl'), and give that file",
          name_);
    }
    if (is_directory(found)) {
      if (!split_) refuse("--dataset-name: {} is a folder; add --dataset-split", name_);
      return fs::path(name_) / (*split_ + ".jsonl");
    }
    // The `datasets` library calls a lone file's rows "train".
    if (split_ && split_ != "train" && split_ != fs::path(name_).stem().string()) {
      refuse("--dataset-split: the file {} has no splits; leave the flag out", name_);
    }
    return name_;
  }

  std::string name_;
  std::optional<std::string> split_;
  RowRecipe recipe_;
};

}  // namespace

std::vector<CommandTree> prepare_dataset_commands() {
  return {{"token-norm-dist", "Random tokens, in normally distributed lengths",
           std::make_shared<RandomDataset<NormalFlags>>()},
          {"token-unif-dist", "Random tokens, in uniformly distributed lengths",
           std::make_shared<RandomDataset<UniformFlags>>()},
          {"real-dataset", "The texts of a JSONL file", std::make_shared<RealDataset>()}};
}

}  // namespace assay::cli
