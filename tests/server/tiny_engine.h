#pragma once

#include <gtest/gtest.h>

#include "engine/engine.h"
#include "server/server.h"
#include "support/fake_model.h"
#include "support/temp_dir.h"
#include "support/tiny_tokenizer.h"

namespace assay::testing {

/// The real engine, tokenizer and chat template over a fake model. Ids below 256 are bytes.
class TinyEngine : public ::testing::Test {
 protected:
  static constexpr Token kBos = 256, kEos = 257, kStart = 258;
  static constexpr Token kQuestionAndNewline = 259, kEmojiHead = 260, kEmojiTail = 261;
  static constexpr int kContext = 512;

  static Tokenizer write_and_load_tokenizer(const TempDir& where) {
    write_tiny_tokenizer(where.path(), {"?\n", "\xf0\x9f", "\x98\x80"});
    return Tokenizer::load(where.path());
  }

  TempDir folder;
  FakeModel model{{.vocabulary = 262, .context = kContext, .cache_pages = 64}};
  WorkerPool pool{1};
  Engine engine{model,
                pool,
                write_and_load_tokenizer(folder),
                {.eos_tokens = {kEos}, .temperature = 0.75F, .top_k = 50},
                {.max_running = 4}};
  ServedModel served{"org/tiny", ChatTemplate::load(folder.path())};
};

}  // namespace assay::testing
