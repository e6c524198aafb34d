// assay_products: times one matrix product as a model runs it, with the rounding of its input.

#include <fmt/format.h>
#include <spdlog/stopwatch.h>

#include <algorithm>
#include <iostream>

#include "backend/platforms.h"
#include "base/machine.h"
#include "base/normal_values.h"
#include "cli/program.h"

namespace assay::cli {
namespace {

/// Copies of the weights take turns, so that no cache holds the next.
constexpr std::size_t kCycledBytes = 256 << 20;
constexpr int kRounds = 7;

class Products final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.required("hardware_platform", platform_, "cpu or cuda");
    flags.required("quant_type", method_, "A method that has a format of its own");
    flags.bounded("rows", rows_, 1, 1 << 20, "Outputs");
    flags.bounded("columns", columns_, 1, 1 << 16, "Inputs");
  }

  void run() override {
    const std::optional<Format>& format = parse_method(method_).layers;
    if (!format) refuse("--quant_type: {} has no format of its own; try BF16", method_);
    WorkerPool pool(available_cores());
    const auto backend = make_backend(parse_platform(platform_), pool);

    const std::vector<float> values = normal_values(std::size_t(rows_) * columns_, 1);
    const FloatMatrix source{"weights", Element::kFloat32, std::size_t(rows_),
                             std::size_t(columns_), std::as_bytes(std::span(values))};
    const auto rotation = std::make_shared<Rotation>(std::vector<float>(columns_, 1));
    const LinearSpec spec{.parts = {{quantize(source, *format, pool, {.rotation = rotation})}}};
    std::vector<std::unique_ptr<Linear>> copies(
        std::clamp(divide_up(kCycledBytes, stored_bytes(*format, rows_, columns_)), 4UZ, 32UZ));
    std::ranges::generate(copies, [&] { return backend->load(spec); });

    for (std::size_t tokens = 0; std::cin >> tokens;) {
      std::cout << seconds(*backend, copies, tokens) << '\n' << std::flush;
    }
  }

 private:
  double seconds(Backend& backend, std::span<const std::unique_ptr<Linear>> copies,
                 std::size_t tokens) const {
    constexpr std::size_t kProducts = 32;
    const auto inputs = backend.make_buffer();
    const auto outputs = backend.make_buffer();
    const Rows input = inputs->shaped(tokens, columns_);
    const Rows output = outputs->shaped(tokens, rows_);
    backend.write(normal_values(tokens * columns_, 2), input);
    std::vector<double> times;
    for (int round = 0; round < kRounds; ++round) {
      const spdlog::stopwatch stopwatch;
      for (std::size_t i = 0; i < kProducts; ++i) copies[i % copies.size()]->apply(input, output);
      backend.read({output.data, 1, 1});
      times.push_back(stopwatch.elapsed().count() / kProducts);
    }
    std::ranges::sort(times);
    return times[kRounds / 2];
  }

  std::string platform_;
  std::string method_;
  int rows_ = 4096;
  int columns_ = 4096;
};

}  // namespace
}  // namespace assay::cli

int main(int argc, char** argv) {
  using namespace assay::cli;
  return run_program(
      {"assay_products",
       "Prints the seconds of a product for each number of tokens on standard input.",
       std::make_shared<Products>()},
      argc, argv);
}
