#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "cli/flags.h"
#include "measure/serving/result.h"

namespace assay::cli::bench_serve {

/// What `bench serve` reports, and where.
class ResultFlags {
 public:
  void declare(Flags& flags);

  /// Refuses what can be refused before the model is known.
  void check(const serving::Benchmark& benchmark) const;

  /// Names the result, and refuses a file that cannot be written.
  void prepare(const serving::Benchmark& benchmark, const std::string& backend,
               const std::string& model_id, const std::string& tokenizer_id);

  /// Prints the result, and saves it if a flag says so.
  void report(const serving::Benchmark& benchmark, const serving::Measurement& run) const;

 private:
  bool saves() const;

  serving::Contents contents_;
  bool prints_json_ = false;
  bool saves_ = false;
  bool appends_ = false;
  std::optional<std::string> folder_, name_;
  std::filesystem::path path_;
};

}  // namespace assay::cli::bench_serve
