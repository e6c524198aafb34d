#pragma once

#include <optional>
#include <string>

#include "cli/text_flags.h"
#include "evidence/comparison.h"

namespace assay::cli {

/// The flags that say what a comparison asks of each model.
class WorkloadFlags {
 public:
  void declare(Flags& flags);

  bool has_gsm8k() const { return gsm8k_.has_value(); }

  /// Reads every dataset, for the comparison's baseline, and refuses with all that is wrong.
  void fill(Comparison& comparison) const;

 private:
  void fill_text(Comparison& comparison) const;
  void fill_questions(Comparison& comparison) const;
  void fill_timed(Comparison& comparison) const;

  TextFlags text_;

  std::optional<std::string> gsm8k_;
  std::optional<int> shots_;
  std::optional<int> questions_;
  std::optional<int> max_new_tokens_;

  std::optional<std::string> speed_dataset_;
  std::optional<int> requests_;
  int input_tokens_ = 128;
  int output_tokens_ = 64;
  int concurrency_ = 8;
  int warmup_runs_ = 1;
  int recorded_runs_ = 5;
};

}  // namespace assay::cli
