#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "engine/request.h"
#include "text/tokenizer.h"

// trtllm-bench's dataset: JSONL, with a prompt and an output length on each line.

namespace assay {

/// The first `most` lines, or all if that is 0, as fixed requests (engine_load.h). A line that is
/// malformed or does not fit in `limits` is refused with its number, and so is a file with none.
std::vector<Request> read_bench_dataset(const std::filesystem::path& path,
                                        const Tokenizer& tokenizer, const Model::Limits& limits,
                                        std::size_t most);

/// The file that holds these fixed requests.
std::string bench_dataset_text(std::span<const Request> requests);

}  // namespace assay
