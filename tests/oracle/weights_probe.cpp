// usage: weights_probe MODEL MODULE...
// Writes to standard output, as float32, each quantized module's static input scale and zero point,
// then its dequantized weights.

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <cstdio>
#include <iostream>
#include <string>

#include "models/stored_weights.h"
#include "quant/quantize.h"

int main(int argc, char** argv) try {
  using namespace assay;
  spdlog::set_default_logger(spdlog::stderr_logger_mt("probe"));
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::filesystem::path folder = arguments.at(0);
  const Field config = Field::read(folder / "config.json");
  const StoredWeights stored(folder, config, *read_architecture(config),
                             std::make_unique<const Checkpoint>(folder));
  const auto write = [](const std::vector<float>& values) {
    std::fwrite(values.data(), sizeof(float), values.size(), stdout);
  };
  WorkerPool pool(2);
  for (const std::string& module : std::span(arguments).subspan(1)) {
    const Matrix matrix = stored.at(module + ".weight").quantized.value().decode(pool);
    write({matrix.input.scale, static_cast<float>(matrix.input.zero_point)});
    for (std::size_t row = 0; row < matrix.rows; ++row) write(dequantize_row(matrix, row));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
