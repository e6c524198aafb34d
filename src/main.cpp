#include "cli/commands.h"

int main(int argc, char** argv) {
  using namespace assay::cli;
  const std::vector<CommandTree> bench{
      {"throughput", "Run a dataset through the engine under load", bench_throughput_command()},
      {"latency", "Run a dataset through the engine, one by one", bench_latency_command()},
      {"prepare-dataset", "Write a dataset for those two", nullptr, prepare_dataset_commands()},
      {"serve", "Put any OpenAI-compatible server under load", bench_serve_command()},
  };
  const std::vector<CommandTree> eval{
      {"kl", "KL divergence from the unquantized model", eval_kl_command()},
      {"ppl", "Perplexity on a text", eval_ppl_command()},
      {"gsm8k", "Accuracy on grade-school arithmetic", eval_gsm8k_command()},
  };
  const std::vector<CommandTree> commands{
      {"methods", "List the quantization methods that this build runs", methods_command()},
      {"check", "Print what a model would become, or why it cannot run", check_command()},
      {"generate", "Continue a prompt", generate_command()},
      {"chat", "Talk with a model in the terminal", chat_command()},
      {"serve", "Serve a model over OpenAI's HTTP API", serve_command()},
      {"bench", "Measure speed", nullptr, bench},
      {"eval", "Measure quality", nullptr, eval},
      {"compare", "Judge quantized candidates against the model, with evidence", compare_command()},
      {"validate-evidence", "Check an evidence record", validate_evidence_command()},
  };
  return run_program(
      {"assay", "Quantizes, serves and measures Hugging Face language models.", nullptr, commands},
      argc, argv);
}
