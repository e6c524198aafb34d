// Runs the executable as a user would.

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <nlohmann/json.hpp>

#include "backend/cpu/isa.h"
#include "base/json.h"
#include "base/mapped_file.h"
#include "quant/method.h"
#include "server/server.h"
#include "support/tiny_model.h"
#include "support/tiny_tokenizer.h"

namespace assay::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

struct Outcome {
  int status;
  std::string out;
  std::string err;

  Json json() const { return parse_json(out, "output with " + err); }
};

class Cli : public ::testing::Test {
 protected:
  Cli() { write_tiny_tokenizer(model_.path()); }

  /// `arguments` go through a shell, after the redirections, so they may have their own.
  Outcome run(const std::string& arguments, std::string_view input = "") const {
    const std::filesystem::path out = scratch_.path() / "out";
    const std::filesystem::path err = scratch_.path() / "err";
    const std::string line =
        fmt::format("HF_HUB_OFFLINE=1 '{}' <{} >{} 2>{} {}", ASSAY_PROGRAM,
                    scratch_.write("in", input).string(), out.string(), err.string(), arguments);
    const int status = std::system(line.c_str());  // NOLINT(bugprone-command-processor)
    return {WEXITSTATUS(status), std::string(MappedFile(out).text()),
            std::string(MappedFile(err).text())};
  }

  Outcome with_model(const std::string& arguments, std::string_view input = "") const {
    return run(fmt::format("{} --model_dir {}", arguments, model_.path().string()), input);
  }

  static void expect_refusal(const Outcome& outcome, const std::string& reason) {
    EXPECT_EQ(outcome.status, 2) << outcome.err;
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr("error: "));
    EXPECT_THAT(outcome.err, HasSubstr(reason));
  }

  TinyModel model_;
  TempDir scratch_;
};

TEST_F(Cli, EveryListedNameIsInTheHelpAndGenerates) {
  const Json listed = run("methods --json").json();
  const std::string help = run("generate --help").out;
  ASSERT_EQ(listed.size(), methods().size());
  for (const Json& method : listed) {
    EXPECT_THAT(method["platforms"].get<std::vector<std::string>>(), ::testing::Contains("cpu"));
    std::vector<std::string> names = method["aliases"];
    names.push_back(method["name"]);
    for (const std::string& name : names) {
      EXPECT_THAT(help, HasSubstr(name));
      const Outcome outcome = with_model(
          "generate --prompt Hi --max_new_tokens 5 --ignore_eos --json --quant_type " + name);
      EXPECT_EQ(outcome.json()["token_ids"].size(), 5) << name;
    }
  }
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
                 "--quant_type: unknown method 'INT8'; did you mean 'w8a8'");
  expect_refusal(run("serve --model_dir /none --hardware_platform musa"), "cpu alone");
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

}  // namespace
}  // namespace assay::testing
