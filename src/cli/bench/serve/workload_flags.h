#pragma once

#include <filesystem>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "base/field.h"
#include "cli/flags.h"
#include "measure/serving/datasets.h"
#include "measure/serving/synthetic.h"

namespace assay::cli::bench_serve {

/// The prompts of `bench serve`, and the lengths of their replies.
class WorkloadFlags {
 public:
  void declare(Flags& flags);

  /// Refuses flags that the dataset would ignore, and reads its file.
  void prepare(bool is_chat);

  bool ignores_eos() const { return name_ == "random"; }

  /// `folder` is the tokenizer's. Call it once, after prepare().
  std::vector<serving::Query> queries(const Tokenizer& tokenizer,
                                      const std::filesystem::path& folder, std::mt19937_64& random);

 private:
  /// A number that belongs to one dataset.
  struct Size {
    std::string dataset;
    std::string flag;
    std::optional<int>* value;
  };

  bool has_file() const { return name_ == "sharegpt" || name_ == "custom"; }
  std::optional<int> output_length() const;
  void check(bool is_chat) const;
  serving::SyntheticShape shape(const Tokenizer& tokenizer) const;
  void apply_chat_template(const std::filesystem::path& folder);

  std::string name_ = "random";
  std::optional<std::string> path_;
  int count_ = 1000;
  std::vector<Size> sizes_;
  std::optional<int> output_, random_input_, random_prefix_, prefix_, suffix_, prefixes_;
  std::optional<int> random_output_, repetition_output_, sharegpt_output_, custom_output_;
  std::optional<std::pair<double, double>> range_ratios_;  ///< Of input and output.
  bool keeps_order_ = false;
  bool never_repeats_ = false;
  bool skips_template_ = false;
  std::optional<Field> template_variables_;
  serving::Dataset dataset_;
};

}  // namespace assay::cli::bench_serve
