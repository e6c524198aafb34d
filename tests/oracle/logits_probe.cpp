// usage: logits_probe MODEL METHOD|FILE.yaml ISA|best TOKEN...
// Writes every position's logits to standard output as float32.

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <cstdio>
#include <iostream>
#include <numeric>
#include <string>

#include "backend/cpu/isa.h"
#include "base/arithmetic.h"
#include "base/machine.h"
#include "plan/draft.h"

int main(int argc, char** argv) try {
  using namespace assay;
  spdlog::set_default_logger(spdlog::stderr_logger_mt("probe"));
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.at(2) != "best") cpu::select_isa(arguments[2]);
  WorkerPool pool(available_cores());
  ModelOptions options{.model_dir = arguments[0]};
  (arguments[1].ends_with(".yaml") ? options.quant.cfg : options.quant.type) = arguments[1];
  const auto model = make_plan(options).load(pool);

  Batch batch;
  for (const std::string& token : std::span(arguments).subspan(3))
    batch.tokens.push_back(std::stoi(token));
  const int count = static_cast<int>(batch.tokens.size());
  std::vector<PageId> pages(divide_up(count, kPageTokens));
  std::iota(pages.begin(), pages.end(), 0);
  batch.segments = {{0, count, count, pages}};
  model->forward(batch);
  const std::span<const float> logits = model->logits(0, count);
  std::fwrite(logits.data(), sizeof(float), logits.size(), stdout);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
