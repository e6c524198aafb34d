#pragma once

#include <map>
#include <optional>
#include <string>

#include "cli/flags.h"
#include "measure/serving/benchmark.h"

namespace assay::cli::bench_serve {

/// Splits KEY=VALUE. The refusal does not show the text, which may be a secret.
std::pair<std::string, std::string> split_pair(const std::string& text);

/// Where `bench serve` sends its requests, with what parameters, and how fast.
class LoadFlags {
 public:
  void declare(Flags& flags);

  const std::string& backend() const { return backend_; }
  bool is_chat() const { return backend_ == "openai-chat"; }

  /// All but its model. Refuses flags that contradict each other.
  serving::Benchmark benchmark() const;

  /// Asks the server, if no flag names the model.
  ListedModel model(const serving::Benchmark& benchmark) const;

 private:
  void declare_target(Flags& flags);
  void declare_traffic(Flags& flags);
  void declare_parameters(Flags& flags);

  std::string url_of(const std::string& path) const;
  Endpoint endpoint() const;
  serving::Arrivals arrivals() const;

  serving::Benchmark given_;  ///< What flags set directly.
  std::string backend_ = "openai";
  std::optional<std::string> base_url_, host_, path_, model_, served_name_, id_prefix_;
  int port_ = 8000;
  std::string ramp_strategy_;
  std::optional<int> ramp_start_, ramp_end_, top_k_;
  std::map<std::string, std::optional<double>> sampling_;
  std::optional<Field> extra_body_;
};

}  // namespace assay::cli::bench_serve
