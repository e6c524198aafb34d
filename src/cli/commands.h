#pragma once

#include <memory>

#include "cli/program.h"

namespace assay::cli {

std::unique_ptr<Command> methods_command();
std::unique_ptr<Command> check_command();
std::unique_ptr<Command> generate_command();
std::unique_ptr<Command> chat_command();
std::unique_ptr<Command> serve_command();

std::unique_ptr<Command> bench_throughput_command();
std::unique_ptr<Command> bench_latency_command();
std::vector<CommandTree> prepare_dataset_commands();
std::unique_ptr<Command> bench_serve_command();

std::unique_ptr<Command> eval_kl_command();
std::unique_ptr<Command> eval_ppl_command();
std::unique_ptr<Command> eval_gsm8k_command();

std::unique_ptr<Command> compare_command();
std::unique_ptr<Command> validate_evidence_command();

}  // namespace assay::cli
