// usage: quantize_probe METHOD COLUMNS FILE
// Quantizes a matrix of float32. Writes its codes, its scales and its outer scale to standard
// output as float32.

#include <cstdio>
#include <iostream>
#include <string>

#include "base/mapped_file.h"
#include "quant/method.h"

int main(int argc, char** argv) try {
  using namespace assay;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const Method& method = parse_method(arguments.at(0));
  const std::size_t columns = std::stoul(arguments.at(1));
  const MappedFile file(arguments.at(2));
  const FloatMatrix source{arguments[2], Element::kFloat32,
                           file.bytes().size() / sizeof(float) / columns, columns, file.bytes()};
  WorkerPool pool(2);
  const Matrix matrix = quantize(source, method.layers.value(), pool, {method.rounding});

  std::vector<float> output(matrix.codes.size());
  widen(matrix.format.weights.element, matrix.codes.data(), output);
  output.insert(output.end(), matrix.scales.begin(), matrix.scales.end());
  output.push_back(matrix.outer_scale);
  std::fwrite(output.data(), sizeof(float), output.size(), stdout);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
