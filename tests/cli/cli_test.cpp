#include "cli/cli.h"
#include "backend/platforms.h"

#include <fstream>
#include <sstream>

#include "backend/cpu/isa.h"
#include "quant/method.h"
#include "server/server.h"
#include "support/quantized_model.h"

namespace assay::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

/// The methods that end a command's help.
std::vector<std::string> offered(const Outcome& outcome) {
  const std::string& help = outcome.out;
  std::istringstream list(help.substr(help.find(':', help.rfind("Methods on")) + 1));
  std::vector<std::string> names;
  for (std::string name; list >> name;) names.push_back(name.substr(0, name.find(',')));
  return names;
}

TEST_F(Cli, TheVersionFlagWinsOverACommand) {
  EXPECT_THAT(run("--version generate").out, ContainsRegex("^[0-9.]+\n$"));
}

TEST_F(Cli, EveryListedNameIsInTheHelpAndGenerates) {
  std::vector<std::string> listed;
  const Json table = run("methods --json").json();
  for (const Json& method : table) {
    EXPECT_THAT(method["platforms"].get<std::vector<std::string>>(), ::testing::Contains("cpu"));
    listed.push_back(method["name"]);
    listed.insert(listed.end(), method["aliases"].begin(), method["aliases"].end());
  }
  ASSERT_GT(listed.size(), methods().size());
  EXPECT_EQ(offered(run("generate --help")), listed);

  TinyModel awq;
  save_as_awq(awq);
  write_tiny_tokenizer(awq.path());
  for (const std::string& name : listed) {
    const Outcome outcome =
        run(fmt::format("generate --prompt Hi --max_new_tokens 5 --ignore_eos --json --quant_type "
                        "{} --model_dir {}",
                        name, (name.starts_with("awq") ? awq : model_).path().string()));
    EXPECT_EQ(outcome.json()["token_ids"].size(), 5) << name;
  }
}

TEST_F(Cli, SpeculationChangesNoOutput) {
  const std::string command = fmt::format(
      "generate --prompt abcabcabc --max_new_tokens 40 --frequency_penalty -2 --ignore_eos --json "
      "--model_dir {}",
      model_.path().string());
  EXPECT_EQ(run(command).json(), run(command + " --disable_speculation").json());
}

TEST_F(Cli, TheHelpShowsThePlatformsMethodsInAnyOrder) {
  EXPECT_THAT(offered(run("check --hardware_platform musa --help")), ElementsAre("none"));
  EXPECT_THAT(offered(run("check --help --hardware-platform=musa")), ElementsAre("none"));
  EXPECT_EQ(offered(run("serve --help --hardware_platform cuda")), offered(run("serve --help")));
  expect_refusal(run("check --help --hardware_platform rocm"), "--hardware_platform: unknown");
  EXPECT_EQ(run("methods --json --hardware_platform musa").json()[0]["check_only"],
            has_kernels(Platform::kCuda) ? Json({"musa"}) : Json({"cuda", "musa"}));
}

TEST_F(Cli, EveryCommandReportsEveryErrorInOneRun) {
  model_.configure({{"hidden_act", R"("gelu")"}});
  scratch_.write("vit.yaml", "[]");
  std::filesystem::remove(model_.path() / "tokenizer.json");
  for (const std::string command : {"check", "generate --prompt a", "chat", "serve"}) {
    const Outcome outcome = with_model(fmt::format(
        "{} --tp 2 --threads 0 --quant_type w8a9 --quant_cfg {} --vit_quant_cfg {} "
        "--llm_kv_type int2kv --data_type int8 --hardware_platform rocm",
        command, yaml("quant_type: vllm-w8a8"), (scratch_.path() / "vit.yaml").string()));
    for (const char* reason :
         {"unknown arguments: --tp 2", "error: --threads", "error: --quant_type: unknown method",
          "mix.yaml:1:13: quant_type: 'vllm-w8a8' is retired", "error: --vit_quant_cfg",
          "error: --llm_kv_type", "error: --data_type", "error: --hardware_platform", "hidden_act",
          "tokenizer.json"}) {
      expect_refusal(outcome, reason);
    }
    EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 10) << outcome.err;
  }
  expect_refusal(run("generate --quant_type w8a9"), "--prompt is required");
  expect_refusal(run("generate --quant_type w8a9"), "--model_dir is required");
  expect_refusal(run("generate --quant_type w8a9"), "unknown method");
}

TEST_F(Cli, CheckPrintsLayersAsRanges) {
  const TinyModel model(TinyModel::Settings{{"num_hidden_layers", "6"}});
  write_tiny_tokenizer(model.path());
  const Outcome outcome = run(
      fmt::format("check --model_dir {} --quant_cfg /dev/stdin", model.path().string()),
      "{quant_type: w8a8, mix_bits: [{name: down_proj, quant_type: none, layer_nums: [1, 2, 3]}]}");
  EXPECT_THAT(outcome.out, ContainsRegex("down_proj +0,4-5 +72 x 150 +w8a8 .* 8.21 +--quant_cfg\n"
                                         "down_proj +1-3 +72 x 150 +none .* 16.00 +mix_bits.0.\n"));
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("of this machine's"), Not(HasSubstr("not checked"))));
}

TEST_F(Cli, NotesAppearInCheckAndInTheLog) {
  const std::string flags = " --quant_type q4 --quant_cfg " + yaml("quant_type: q8");
  const auto noted = HasSubstr("q8 replaces --quant_type q4");
  EXPECT_THAT(run("check" + flags).out, noted);
  EXPECT_THAT(with_model("check" + flags).out, noted);
  EXPECT_THAT(with_model("check --json" + flags).json()["notes"][0].get<std::string>(), noted);
  EXPECT_THAT(with_model("generate --prompt a --max_new_tokens 1" + flags).err,
              AllOf(noted, HasSubstr(" as q8 in")));
}

TEST_F(Cli, CheckSaysWhatItCouldNotCheck) {
  const auto unchecked = [](const Outcome& outcome) {
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.json()["unchecked"].get<std::vector<std::string>>();
  };
  EXPECT_THAT(unchecked(run("check --json --quant_type awq")),
              ElementsAre(HasSubstr("--model_dir")));
  expect_refusal(run("check --model_dir ''"), "--model_dir");
  EXPECT_THAT(unchecked(with_model("check --json --hardware_platform musa")),
              ElementsAre(HasSubstr("no kernels")));
  const Outcome whole = with_model("check --json --quant_type q4");
  EXPECT_THAT(unchecked(whole), IsEmpty());

  std::filesystem::remove(model_.path() / "model.safetensors");
  EXPECT_THAT(unchecked(with_model("check --json")), ElementsAre(StartsWith("the weights")));
  std::filesystem::remove(model_.path() / "tokenizer.json");
  const Outcome bare = with_model("check --json --quant_type q4");
  EXPECT_THAT(unchecked(bare), ElementsAre(StartsWith("the weights"), StartsWith("the tokenizer")));
  EXPECT_EQ(bare.json()["matrices"], whole.json()["matrices"]);
  expect_refusal(with_model("serve"),
                 fmt::format("--model_dir: {}: found neither", model_.path().string()));

  std::ofstream(model_.path() / "model.gguf").put('G');
  expect_refusal(with_model("check"), "GGUF");
}

TEST_F(Cli, CheckVetsTheChatTemplate) {
  std::ofstream(model_.path() / "chat_template.jinja") << "{% if %}";
  expect_refusal(with_model("check"), "chat_template.jinja");
  EXPECT_EQ(with_model("generate --prompt a --max_new_tokens 1").status, 0);
}

TEST_F(Cli, CheckNeedsNoWeightsOfAHubModel) {
  namespace fs = std::filesystem;
  const std::string commit(40, 'c');
  const fs::path cached = scratch_.path() / "models--owner--model";
  const fs::path snapshot = cached / "snapshots" / commit;
  for (const fs::path& folder : {snapshot, cached / "refs", cached / "trees"}) {
    fs::create_directories(folder);
  }
  fs::copy(model_.path(), snapshot);
  std::ofstream(cached / "refs/main") << commit;
  std::ofstream(cached / "trees" / (commit + ".json")) << R"({"files": {"config.json": {}}})";
  EXPECT_THAT(run("check --model_dir owner/model").out,
              AllOf(HasSubstr("q_proj"), Not(HasSubstr("not checked"))));

  fs::remove(snapshot / "model.safetensors");
  EXPECT_THAT(run("check --model_dir owner/model").out, HasSubstr("not checked: the weights"));
  expect_refusal(run("serve --model_dir owner/model"), "forbids a download");
  const Outcome early = run("serve --model_dir owner/model --quant_type awq");
  expect_refusal(early, "is not quantized");
  EXPECT_THAT(early.err, Not(HasSubstr("download")));
}

TEST_F(Cli, AModelThatIsTooLargeIsRefusedWithItsPlan) {
  std::filesystem::remove(model_.path() / "model.safetensors");
  model_.configure(
      {{"hidden_size", "131072"}, {"intermediate_size", "131072"}, {"num_hidden_layers", "1000"}});
  const Outcome outcome = with_model("check");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.out, ContainsRegex("down_proj +0-999 "));
  EXPECT_THAT(outcome.err, HasSubstr("do not fit in this machine's"));
  EXPECT_EQ(with_model("check --hardware_platform musa").status, 0);
}

TEST_F(Cli, EveryIsaOfTheMachineCanBeForced) {
  const std::string command = "generate --prompt Hello --max_new_tokens 1 --json --quant_type q8";
  const double best = with_model(command).json()["logprobs"][0];
  for (const std::string_view isa : cpu::available_isas()) {
    const Outcome outcome = with_model(fmt::format("{} --cpu_isa {}", command, isa));
    EXPECT_THAT(outcome.err, HasSubstr(isa));
    EXPECT_NEAR(outcome.json()["logprobs"][0], best, 0.05) << isa;
  }
}

TEST_F(Cli, CheckPrintsThePlanAndFlagsTakeDashes) {
  const Json plan = with_model("check --json --quant-type W8A8").json();
  EXPECT_EQ(plan["matrices"].size(), 15);
  EXPECT_EQ(plan["matrices"][1]["method"], "w8a8");
  EXPECT_EQ(plan["matrices"][1]["bytes"], 120 * (72 + 4));
  EXPECT_GT(plan["bits_per_weight"], 8);
  EXPECT_GT(plan["weight_bytes"], 0);
  EXPECT_THAT(with_model("check --quant_type q4").out, HasSubstr("int4 x int8, rotated"));
}

TEST_F(Cli, APromptHasExactlyOneBos) {
  const auto prompt = [&](const std::string& flags) {
    return with_model("generate --prompt a --max_new_tokens 1 --json " + flags)
        .json()["prompt_token_ids"]
        .get<std::vector<Token>>();
  };
  EXPECT_THAT(prompt(""), ElementsAre(256, 'a'));
  EXPECT_EQ(std::ranges::count(prompt("--chat"), 256), 1);
}

TEST_F(Cli, IsGreedyUnlessAskedToSample) {
  const auto text = [&](const std::string& flags) {
    return with_model("generate --prompt a --max_new_tokens 20 --ignore_eos " + flags).out;
  };
  EXPECT_EQ(text(""), text("--temperature 0"));
  EXPECT_EQ(text("--seed 1"), text("--seed 1 --threads 1"));
  EXPECT_NE(text("--seed 1"), text("--seed 2"));
}

TEST_F(Cli, EachStopStringCounts) {
  const std::string command = "generate --prompt a --max_new_tokens 300 --ignore_eos --seed 1 ";
  const std::string whole = with_model(command).out;
  const std::size_t first = whole.find_first_of("aeiou");
  ASSERT_NE(first, std::string::npos);
  EXPECT_EQ(with_model(command + "--stop a --stop e --stop i --stop o --stop u").out,
            whole.substr(0, first) + "\n");
  EXPECT_EQ(with_model(command + "--stop '[a,e,i,o,u]' --stop '[[aa]]'").out, whole);
}

TEST_F(Cli, ChatAnswersEachLineAsWindowsOrUnixEndsIt) {
  const std::string first = with_model("generate --chat --prompt Hi --max_new_tokens 8").out;
  const Outcome chat = with_model("chat --max_new_tokens 8", "Hi\nMore\n");
  EXPECT_EQ(chat.status, 0);
  EXPECT_THAT(chat.out, StartsWith(first));
  EXPECT_GT(chat.out.size(), first.size());
  EXPECT_EQ(with_model("chat --max_new_tokens 8", "\xEF\xBB\xBFHi\r\n \r\nMore").out, chat.out);
  EXPECT_EQ(with_model("chat --max_new_tokens 8", "Hi\n/clear\nHi\n").out, first + first);
}

TEST_F(Cli, BadArgumentsAreRefusedBeforeAnyModelIsRead) {
  expect_refusal(run("serve --model_dir /none --quant_type INT8"),
                 "--quant_type: unknown method 'INT8'; did you mean 'q8' or 'w8a8'");
  expect_refusal(run("serve --model_dir /none --hardware_platform musa"), "no kernels");
  expect_refusal(run("serve --model_dir /none --cpu_isa mmx"), "--cpu_isa");
  expect_refusal(run("serve --model_dir /none --threads 0"), "--threads");
  expect_refusal(run("serve --model_dir /none --tp 2"), "--tp");
  expect_refusal(run("serve --model_dir /none"), "/none");
  expect_refusal(run("chat --model_dir /none --seed ''"), "--seed: '' is not a whole number");
  expect_refusal(run("serve"), "--model_dir");
  expect_refusal(run(""), "name a command");
}

TEST_F(Cli, ThePlatformsVerdictIgnoresFlagOrder) {
  EXPECT_EQ(with_model("check --hardware_platform musa").status, 0);
  expect_refusal(with_model("check --hardware_platform musa --quant_type q8"), "musa");
  expect_refusal(with_model("check --quant_type q8 --hardware_platform musa"), "musa");
}

TEST_F(Cli, BadPromptsAreRefusedBeforeWeightsLoad) {
  for (const auto& [flags, reason] : std::vector<std::array<std::string, 2>>{
           {"--prompt '\xFF'", "UTF-8"},
           {"--prompt " + std::string(2000, 'a'), "1024"},
           {"--prompt a --max_new_tokens 0100 --max_total_token_num 64", "--max_new_tokens is 100"},
           {"--prompt a --max_new_tokens 99 --max_total_token_num 64", "--max_total_token_num"},
           {"--prompt a --top_p 7", "top_p"}}) {
    const Outcome outcome = with_model("generate " + flags);
    expect_refusal(outcome, reason);
    EXPECT_THAT(outcome.err, Not(HasSubstr("loaded")));
  }
  expect_refusal(with_model("chat", "\na\xFF\n"),
                 "line 2: the user message is not valid UTF-8 at byte 1");
}

TEST_F(Cli, ATruncatedCheckpointIsRefused) {
  std::filesystem::resize_file(model_.path() / "model.safetensors", 50000);
  expect_refusal(with_model("check"), "model.safetensors");
}

TEST_F(Cli, APortInUseIsRefusedBeforeWeightsLoad) {
  const Server other("127.0.0.1", 0);
  const Outcome outcome = with_model(fmt::format("serve --port {}", other.port()));
  expect_refusal(outcome, "--port");
  EXPECT_THAT(outcome.err, Not(HasSubstr("loaded")));
}

TEST_F(Cli, OutputThatCannotBeWrittenIsAFailure) {
  EXPECT_EQ(run("methods >/dev/full").status, 3);
  EXPECT_EQ(with_model("generate --prompt a --max_new_tokens 2 >/dev/full").status, 3);
}

TEST_F(Cli, ARepeatedFlagHidesNoOtherFault) {
  const Outcome outcome = run("check --quant_type w8a8 --quant-type q4 --data_type foo");
  expect_refusal(outcome, "--quant_type: given 2 times, as 'w8a8' and 'q4'");
  expect_refusal(outcome, "--data_type: unknown type 'foo'");
}

TEST_F(Cli, CheckRefusesATokenizerOfAnotherModel) {
  const TinyModel small(TinyModel::Settings{{"vocab_size", "100"}});
  write_tiny_tokenizer(small.path());
  expect_refusal(run("check --model_dir " + small.path().string()),
                 "vocab_size in config.json is 100");
}

TEST_F(Cli, CheckTriesTheChatTemplate) {
  const auto write_template = [&](const char* text) {
    std::ofstream(model_.path() / "chat_template.jinja") << text;
  };
  write_template("{{ raise_exception('no system message') }}");
  EXPECT_THAT(with_model("check").out, ContainsRegex("note: the chat template.*no system message"));
  write_template("{% if %}");
  expect_refusal(with_model("serve --quant_type w8a9"), "chat_template.jinja");
  EXPECT_EQ(with_model("generate --prompt a --max_new_tokens 1").status, 0);
}

TEST_F(Cli, CheckSaysThatItCannotSeeFloat16Overflow) {
  EXPECT_THAT(with_model("check --data_type fp16").out, ContainsRegex("not checked: .*float16"));
}

TEST_F(Cli, AUnicodeLineSeparatorCannotHideAnEntry) {
  expect_refusal(run("check --quant_cfg " + yaml("quant_type: w8a8 #\u2028mix_bits: 1\n")),
                 "mix.yaml:1:19: a Unicode line separator");
}

TEST_F(Cli, AFaultOfTheModelHidesNoneOfItsQuantization) {
  model_.configure({{"quantization_config", R"({"quant_method": "awq", "bits": 4})"}});
  const Outcome mismatched = with_model("check --quant_type w8a8-vllm");
  expect_refusal(mismatched, "the weights do not match");
  expect_refusal(mismatched, "'w8a8-vllm' contradicts the awq checkpoint");
  expect_refusal(mismatched, "choose none to run it as stored");

  model_.configure({{"hidden_act", R"("gelu")"},
                    {"quantization_config", R"({"quant_method": "awq", "rotation": "hadamard"})"}});
  expect_refusal(with_model("check"), "gelu");
  expect_refusal(with_model("check"), "quantization_config.rotation");
}

TEST_F(Cli, AdviceFitsThePlatform) {
  expect_refusal(run("check --quant_type vllm-w8a8 --hardware_platform musa"),
                 "musa offers only none");
}

TEST_F(Cli, ADefaultThatEntriesOverrideEverywhereGetsANote) {
  std::string text = "quant_type: w8a8\nmix_bits:\n";
  for (const char* name : {"q_proj", "kv_proj", "o_proj", "gate_up_proj", "down_proj"}) {
    text += fmt::format("- {{name: {}, quant_type: q8}}\n", name);
  }
  EXPECT_THAT(with_model("check --quant_cfg " + yaml(text)).out,
              HasSubstr("quant_type: has no effect"));
}

}  // namespace
}  // namespace assay::testing
