// checkpoint_probe FOLDER_OR_NAME: prints the model's folder, its end tokens and a line per tensor.

#include <fmt/ranges.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <iostream>

#include "base/error.h"
#include "base/hash.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/generation_config.h"
#include "checkpoint/hub.h"

int main(int argc, char** argv) try {
  using namespace assay;
  if (argc != 2) refuse("usage: checkpoint_probe FOLDER_OR_NAME");
  spdlog::set_default_logger(spdlog::stderr_logger_mt("probe"));

  const std::filesystem::path folder = locate_model(argv[1], ModelFiles::kAll);
  const Checkpoint checkpoint(folder);
  fmt::println("{}\n{}", folder.string(), read_generation_config(folder).eos_tokens);
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    Hasher hasher(Hasher::Algorithm::kSha256);
    hasher.update({reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()});
    fmt::println("{} {} {} {}", name, tensor.dtype, tensor.shape, std::move(hasher).finish());
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return dynamic_cast<const assay::InputError*>(&error) != nullptr ? 2 : 3;
}
