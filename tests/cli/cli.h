#pragma once

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/mapped_file.h"
#include "support/tiny_model.h"
#include "support/tiny_tokenizer.h"

namespace assay::testing {

struct Outcome {
  int status;
  std::string out;
  std::string err;

  Json json() const { return parse_json(out, "output with " + err); }
};

/// Runs the executable as a user would.
class Cli : public ::testing::Test {
 protected:
  Cli() { write_tiny_tokenizer(model_.path()); }

  /// `arguments` go through a shell, after the redirections, so they may have their own.
  Outcome run(const std::string& arguments, std::string_view input = "") const {
    const std::filesystem::path out = scratch_.path() / "out";
    const std::filesystem::path err = scratch_.path() / "err";
    const std::string line = fmt::format(
        "HF_HUB_OFFLINE=1 HF_HUB_CACHE={} '{}' <{} >{} 2>{} {}", scratch_.path().string(),
        (std::filesystem::canonical("/proc/self/exe").parent_path() / "assay").string(),
        scratch_.write("in", input).string(), out.string(), err.string(), arguments);
    const int status = std::system(line.c_str());  // NOLINT(bugprone-command-processor)
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, std::string(MappedFile(out).text()),
            std::string(MappedFile(err).text())};
  }

  Outcome with_model(const std::string& arguments, std::string_view input = "") const {
    return run(fmt::format("{} --model_dir {}", arguments, model_.path().string()), input);
  }

  std::string yaml(std::string_view text) const { return scratch_.write("mix.yaml", text); }

  static void expect_refusal(const Outcome& outcome, const std::string& reason) {
    EXPECT_EQ(outcome.status, 2) << outcome.err;
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, ::testing::HasSubstr("error: "));
    EXPECT_THAT(outcome.err, ::testing::HasSubstr(reason));
  }

  TinyModel model_;
  TempDir scratch_;
};

}  // namespace assay::testing
